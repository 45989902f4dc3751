CREATE TABLE templates (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    owner_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    name TEXT NOT NULL,
    about TEXT NOT NULL,
    is_published INTEGER NOT NULL,
    spec TEXT NOT NULL,
    saved_at INTEGER NOT NULL,
    UNIQUE (owner_id, name)
) STRICT;
CREATE UNIQUE INDEX published_templates ON templates (name) WHERE is_published;

CREATE TABLE template_files (
    template_id INTEGER NOT NULL REFERENCES templates ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    PRIMARY KEY (template_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX template_files_by_digest ON template_files (digest);

-- All that a list of jobs is searched and sorted by. Reading it whole is quick, and one index costs a commit little.
CREATE INDEX jobs_for_lists ON jobs (
    owner_id, state, plan ->> 'name', plan ->> '$.needs.queue', plan ->> 'ranks', finished_at - started_at
) WHERE array_id IS NULL;
