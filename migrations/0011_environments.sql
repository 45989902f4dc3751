-- Software environments. A row is being built while it has neither a manifest nor a failure, and
-- what was built never changes.

CREATE TABLE environments (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    owner_id INTEGER NOT NULL REFERENCES users,
    -- While a new environment is built under a name, the one that it is to replace has it too.
    name TEXT,
    -- Those to whom it is published: 'everybody', 'courses' or null.
    audience TEXT,
    recipe TEXT NOT NULL,
    -- A hash of the recipe and its files. It is null once the environment has been deleted or
    -- replaced. The row is then neither listed nor found, and stays only for what still uses it.
    recipe_key TEXT,
    -- That job may have been deleted. It is null for a copy of another user's environment.
    build_job INTEGER UNIQUE,
    manifest TEXT,
    failure TEXT,
    created_at INTEGER NOT NULL,
    -- An environment without a name stays until this time, even if nothing uses it.
    kept_until INTEGER NOT NULL
) STRICT;
CREATE INDEX environments_by_owner ON environments (owner_id);
CREATE INDEX environments_by_key ON environments (recipe_key);
CREATE UNIQUE INDEX environments_for_everybody ON environments (name) WHERE audience = 'everybody';

-- The packed tree, whose path is empty, and the uploaded files that it was built from.
CREATE TABLE environment_files (
    environment_id INTEGER NOT NULL REFERENCES environments ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (environment_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX environment_files_by_digest ON environment_files (digest);

-- The members of a group have their group's environment, and go with it.
ALTER TABLE jobs ADD COLUMN environment_id INTEGER
    AS (iif(array_id IS NULL, plan ->> '$.given_environment.id', NULL));
CREATE INDEX jobs_by_environment ON jobs (environment_id, files_removed_at) WHERE environment_id IS NOT NULL;

ALTER TABLE assignments ADD COLUMN environment_id INTEGER
    AS (definition ->> '$.setup.environment_id') REFERENCES environments;
CREATE INDEX assignments_by_environment ON assignments (environment_id) WHERE environment_id IS NOT NULL;

ALTER TABLE shells ADD COLUMN environment TEXT;
ALTER TABLE shells ADD COLUMN environment_id INTEGER AS (environment ->> 'id') REFERENCES environments;

-- Nothing can run in these environments any more. A job whose files have passed the retention time
-- still shows its versions, so it keeps the row, and only the files go.
CREATE VIEW unused_environments AS
    SELECT id, kept_until, EXISTS (SELECT 1 FROM jobs WHERE environment_id = environments.id) AS is_on_record
    FROM environments
    WHERE name IS NULL AND (manifest IS NOT NULL OR failure IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM jobs WHERE environment_id = environments.id AND files_removed_at IS NULL)
        AND NOT EXISTS (SELECT 1 FROM assignments WHERE environment_id = environments.id)
        AND NOT EXISTS (SELECT 1 FROM shells WHERE environment_id = environments.id);

DROP VIEW content_references;
CREATE VIEW content_references (digest, owner_id) AS
    SELECT digest, owner_id FROM job_files JOIN jobs ON jobs.id = job_id
    UNION ALL
    SELECT digest, owner_id FROM template_files JOIN templates ON templates.id = template_id
    UNION ALL
    SELECT digest, user_id FROM home_files
    UNION ALL
    SELECT digest, pushed_by FROM assignment_files JOIN assignments ON assignments.id = assignment_id
    UNION ALL
    SELECT digest, pushed_by FROM expected_outputs JOIN assignments ON assignments.id = assignment_id
    UNION ALL
    SELECT digest, user_id FROM hand_in_files JOIN hand_ins ON hand_ins.id = hand_in_id
    UNION ALL
    SELECT digest, owner_id FROM environment_files JOIN environments ON environments.id = environment_files.environment_id;

CREATE TRIGGER environment_files_release AFTER DELETE ON environment_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

-- An environment's files count against its owner as a template's do.
CREATE TRIGGER environment_files_charge AFTER INSERT ON environment_files BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES ((SELECT owner_id FROM environments WHERE id = new.environment_id), new.digest, new.size, 1, 0)
    ON CONFLICT DO UPDATE SET job_references = job_references + 1;
    UPDATE user_storage SET record_bytes = record_bytes + 256
    WHERE user_id = (SELECT owner_id FROM environments WHERE id = new.environment_id);
END;

CREATE TRIGGER environment_files_refund AFTER DELETE ON environment_files BEGIN
    UPDATE user_contents SET job_references = job_references - 1
    WHERE user_id = (SELECT owner_id FROM environments WHERE id = old.environment_id) AND content = old.digest;
    UPDATE user_storage SET record_bytes = record_bytes - 256
    WHERE user_id = (SELECT owner_id FROM environments WHERE id = old.environment_id);
END;

-- The refund needs the owner, whom a cascade would have deleted first.
CREATE TRIGGER environments_files_first BEFORE DELETE ON environments BEGIN
    DELETE FROM environment_files WHERE environment_id = old.id;
END;
