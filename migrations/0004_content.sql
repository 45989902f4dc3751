-- When a file was last written, in milliseconds since 1970. It is null if the upload did not say.
ALTER TABLE job_files ADD COLUMN modified_at INTEGER;
ALTER TABLE template_files ADD COLUMN modified_at INTEGER;

-- Every table that names stored content is registered here, with a branch of this view and a
-- trigger below.
CREATE VIEW content_references (digest, owner_id) AS
    SELECT digest, owner_id FROM job_files JOIN jobs ON jobs.id = job_id
    UNION ALL
    SELECT digest, owner_id FROM template_files JOIN templates ON templates.id = template_id
    UNION ALL
    SELECT digest, user_id FROM home_files;

-- Contents that have lost a reference. The sweep looks only at these, and deletes those that have
-- no other.
CREATE TABLE released_contents (
    digest TEXT PRIMARY KEY NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER job_files_release AFTER DELETE ON job_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER template_files_release AFTER DELETE ON template_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER home_files_release AFTER DELETE ON home_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

-- Folders that a node may still have of an attempt that is over. The node may add their files and
-- their output to the job.
CREATE TABLE leftovers (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    node TEXT NOT NULL,
    -- Null if the node was lost. Otherwise results stayed behind, and the node keeps them until then.
    kept_until INTEGER,
    PRIMARY KEY (job_id, attempt, node)
) STRICT, WITHOUT ROWID;
CREATE INDEX kept_folders ON leftovers (kept_until) WHERE kept_until IS NOT NULL;

-- Jobs whose files an unfinished job has yet to inherit.
CREATE VIEW awaited_files (job_id, heir) AS
    SELECT dependency.value ->> 'job', coalesce(heirs.array_id, heirs.id)
    FROM jobs AS heirs, json_each(heirs.plan, '$.depends_on') AS dependency
    WHERE heirs.state IN ('building', 'queued', 'held', 'running')
      AND heirs.plan ->> 'starts_fresh' IS NULL
      AND NOT EXISTS (SELECT 1 FROM job_files WHERE job_id IN (heirs.id, heirs.array_id) AND origin = 'inherited')
      AND EXISTS (SELECT 1 FROM job_files JOIN jobs ON jobs.id = job_id
                  WHERE job_id = dependency.value ->> 'job' AND origin IN ('output', 'inherited', 'build')
                    AND owner_id = heirs.owner_id);
