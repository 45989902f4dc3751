-- The users and the groups that may look at a job. An array's shares hold for its members.
CREATE TABLE job_shares (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    user_id INTEGER REFERENCES users ON DELETE CASCADE,
    -- This is no foreign key, because all groups are written anew with each change to the setup.
    group_name TEXT,
    CHECK ((user_id IS NULL) != (group_name IS NULL)),
    UNIQUE (job_id, user_id),
    UNIQUE (job_id, group_name)
) STRICT;
CREATE INDEX job_shares_by_user ON job_shares (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX job_shares_by_group ON job_shares (group_name) WHERE group_name IS NOT NULL;

-- Each job with each user whom a share lets see it. Single jobs and lists are both checked here.
CREATE VIEW job_viewers AS
SELECT job_id, user_id FROM job_shares WHERE user_id IS NOT NULL
UNION ALL
SELECT job_id, memberships.user_id FROM job_shares JOIN memberships USING (group_name);
