-- The node that made a reusable build, and the digest of that node's record of what the build read.
-- Builds from before have no record, and are not reused.
ALTER TABLE jobs ADD COLUMN build_node TEXT;
ALTER TABLE jobs ADD COLUMN build_record TEXT;
UPDATE jobs SET build_key = NULL WHERE build_key IS NOT NULL;

-- An array has rows only for the members that it has made. This finds the array that has reserved an id.
CREATE INDEX arrays_by_first_member ON jobs (tally ->> 'first') WHERE tally IS NOT NULL;

-- What each user stores. The triggers below keep it up to date, so that no code can forget to.
CREATE TABLE user_storage (
    user_id INTEGER PRIMARY KEY NOT NULL REFERENCES users ON DELETE CASCADE,
    home_bytes INTEGER NOT NULL DEFAULT 0,
    home_files INTEGER NOT NULL DEFAULT 0,
    -- Each content of jobs and templates counts once, and not at all if the home folder has it too.
    job_file_bytes INTEGER NOT NULL DEFAULT 0,
    -- Logs, and an estimate of the database's own rows: 2048 bytes for a job and 256 for a file.
    record_bytes INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE user_contents (
    user_id INTEGER NOT NULL,
    content TEXT NOT NULL,
    size INTEGER NOT NULL,
    job_references INTEGER NOT NULL,
    home_references INTEGER NOT NULL,
    -- Even a small file takes a block of the disk.
    charge INTEGER AS (iif(job_references > 0 AND home_references = 0, max(size, 4096), 0)),
    PRIMARY KEY (user_id, content)
) STRICT, WITHOUT ROWID;

ALTER TABLE jobs ADD COLUMN log_bytes INTEGER NOT NULL DEFAULT 0;
-- Its profile and its long events.
ALTER TABLE jobs ADD COLUMN history_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN record_bytes INTEGER
    AS (2048 + length(spec) + length(plan) + log_bytes + history_bytes);

INSERT INTO user_contents (user_id, content, size, job_references, home_references)
SELECT owner_id, digest, max(size), sum(NOT is_at_home), sum(is_at_home) FROM (
    SELECT owner_id, digest, size, 0 AS is_at_home FROM job_files JOIN jobs ON jobs.id = job_id
    UNION ALL
    SELECT owner_id, digest, size, 0 FROM template_files JOIN templates ON templates.id = template_id
    UNION ALL
    SELECT user_id, digest, size, 1 FROM home_files
) GROUP BY owner_id, digest;

INSERT INTO user_storage
SELECT id,
    (SELECT coalesce(sum(size), 0) FROM home_files WHERE user_id = users.id),
    (SELECT count(*) FROM home_files WHERE user_id = users.id),
    (SELECT coalesce(sum(charge), 0) FROM user_contents WHERE user_id = users.id),
    (SELECT coalesce(sum(record_bytes), 0) FROM jobs WHERE owner_id = users.id)
        + (SELECT coalesce(sum(job_references), 0) * 256 FROM user_contents WHERE user_id = users.id)
FROM users;

-- SQL cannot see how long a log is. The server measures these when it starts.
CREATE TABLE unmeasured_logs (job_id INTEGER PRIMARY KEY NOT NULL) STRICT;
INSERT INTO unmeasured_logs SELECT id FROM jobs;

-- Jobs that were accepted before there was a quota run, and keep all of their results.
UPDATE jobs SET standing = json_set(standing, '$.predates_quota', json('true')) WHERE finished_at IS NULL;

CREATE TRIGGER users_charge AFTER INSERT ON users BEGIN
    INSERT INTO user_storage (user_id) VALUES (new.id);
END;

CREATE TRIGGER user_contents_charge AFTER INSERT ON user_contents WHEN new.charge > 0 BEGIN
    UPDATE user_storage SET job_file_bytes = job_file_bytes + new.charge WHERE user_id = new.user_id;
END;

CREATE TRIGGER user_contents_recharge AFTER UPDATE ON user_contents
WHEN new.charge != old.charge OR new.job_references + new.home_references = 0 BEGIN
    UPDATE user_storage SET job_file_bytes = job_file_bytes + new.charge - old.charge WHERE user_id = new.user_id;
    DELETE FROM user_contents
    WHERE user_id = new.user_id AND content = new.content AND job_references + home_references = 0;
END;

CREATE TRIGGER home_files_charge AFTER INSERT ON home_files BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES (new.user_id, new.digest, new.size, 0, 1)
    ON CONFLICT DO UPDATE SET home_references = home_references + 1;
    UPDATE user_storage SET home_bytes = home_bytes + new.size, home_files = home_files + 1
    WHERE user_id = new.user_id;
END;

CREATE TRIGGER home_files_refund AFTER DELETE ON home_files BEGIN
    UPDATE user_contents SET home_references = home_references - 1
    WHERE user_id = old.user_id AND content = old.digest;
    UPDATE user_storage SET home_bytes = home_bytes - old.size, home_files = home_files - 1
    WHERE user_id = old.user_id;
END;

CREATE TRIGGER job_files_charge AFTER INSERT ON job_files BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES ((SELECT owner_id FROM jobs WHERE id = new.job_id), new.digest, new.size, 1, 0)
    ON CONFLICT DO UPDATE SET job_references = job_references + 1;
    UPDATE user_storage SET record_bytes = record_bytes + 256
    WHERE user_id = (SELECT owner_id FROM jobs WHERE id = new.job_id);
END;

CREATE TRIGGER job_files_refund AFTER DELETE ON job_files BEGIN
    UPDATE user_contents SET job_references = job_references - 1
    WHERE user_id = (SELECT owner_id FROM jobs WHERE id = old.job_id) AND content = old.digest;
    UPDATE user_storage SET record_bytes = record_bytes - 256
    WHERE user_id = (SELECT owner_id FROM jobs WHERE id = old.job_id);
END;

-- A cascade would delete the files after their owner can no longer be found.
CREATE TRIGGER jobs_files_first BEFORE DELETE ON jobs BEGIN
    DELETE FROM job_files WHERE job_id = old.id;
END;

CREATE TRIGGER template_files_charge AFTER INSERT ON template_files BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES ((SELECT owner_id FROM templates WHERE id = new.template_id), new.digest, new.size, 1, 0)
    ON CONFLICT DO UPDATE SET job_references = job_references + 1;
    UPDATE user_storage SET record_bytes = record_bytes + 256
    WHERE user_id = (SELECT owner_id FROM templates WHERE id = new.template_id);
END;

CREATE TRIGGER template_files_refund AFTER DELETE ON template_files BEGIN
    UPDATE user_contents SET job_references = job_references - 1
    WHERE user_id = (SELECT owner_id FROM templates WHERE id = old.template_id) AND content = old.digest;
    UPDATE user_storage SET record_bytes = record_bytes - 256
    WHERE user_id = (SELECT owner_id FROM templates WHERE id = old.template_id);
END;

-- A cascade would delete the files after their owner can no longer be found.
CREATE TRIGGER templates_files_first BEFORE DELETE ON templates BEGIN
    DELETE FROM template_files WHERE template_id = old.id;
END;

CREATE TRIGGER jobs_charge AFTER INSERT ON jobs BEGIN
    UPDATE user_storage SET record_bytes = record_bytes + new.record_bytes WHERE user_id = new.owner_id;
END;

CREATE TRIGGER jobs_recharge AFTER UPDATE ON jobs WHEN new.record_bytes != old.record_bytes BEGIN
    UPDATE user_storage SET record_bytes = record_bytes + new.record_bytes - old.record_bytes
    WHERE user_id = new.owner_id;
END;

CREATE TRIGGER jobs_refund AFTER DELETE ON jobs BEGIN
    UPDATE user_storage SET record_bytes = record_bytes - old.record_bytes WHERE user_id = old.owner_id;
END;

CREATE TRIGGER job_events_charge AFTER INSERT ON job_events WHEN length(new.event) > 512 BEGIN
    UPDATE jobs SET history_bytes = history_bytes + length(new.event) WHERE id = new.job_id;
END;

CREATE TRIGGER job_profiles_charge AFTER INSERT ON job_profiles BEGIN
    UPDATE jobs SET history_bytes = history_bytes + coalesce(length(new.profiles), 0) WHERE id = new.job_id;
END;

CREATE TRIGGER job_profiles_refund AFTER UPDATE OF profiles ON job_profiles BEGIN
    UPDATE jobs SET history_bytes = max(0, history_bytes + coalesce(length(new.profiles), 0) - coalesce(length(old.profiles), 0))
    WHERE id = new.job_id;
END;

-- An address is confirmed if an admin or the directory gave it, or if its user has followed a link that
-- was mailed to it. The audit log shows who last changed each of those that exist.
ALTER TABLE users ADD COLUMN email_is_confirmed INTEGER NOT NULL DEFAULT 1;
ALTER TABLE users ADD COLUMN email_link_hash TEXT;
WITH changes AS MATERIALIZED (
    SELECT substr(message, 9, instr(message, ':') - 9) AS name, actor, max(id) FROM audit
    WHERE action = 'user_changed' AND message LIKE 'Changed %address %' GROUP BY 1
)
UPDATE users SET email_is_confirmed = 0
WHERE role != 'admin' AND name IN (SELECT name FROM changes WHERE actor = name);

-- Who a user is to whoever checks their password. For the directory, the subject is its entry's stable id.
CREATE TABLE identities (
    provider TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    PRIMARY KEY (provider, subject),
    UNIQUE (user_id, provider)
) STRICT;

-- The directory no longer lets this user in. Their logins and tokens do not work while that lasts.
ALTER TABLE users ADD COLUMN has_left INTEGER NOT NULL DEFAULT 0;

-- Null for a token that lasts until it is revoked.
ALTER TABLE api_tokens ADD COLUMN expires_at INTEGER;

-- Who belongs to which group, and in what role. The groups' own rows no longer list their members.
CREATE TABLE memberships (
    group_name TEXT NOT NULL REFERENCES user_groups (name) ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    role TEXT NOT NULL DEFAULT 'member',
    PRIMARY KEY (group_name, user_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX memberships_by_user ON memberships (user_id);

INSERT OR IGNORE INTO memberships (group_name, user_id)
SELECT user_groups.name, users.id
FROM user_groups, json_each(terms, '$.members') AS member JOIN users ON users.name = member.value;
UPDATE user_groups SET terms = json_remove(terms, '$.members');
