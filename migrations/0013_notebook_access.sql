-- A pass lets one browser into one notebook. It ends with the login or the API token with which its
-- ticket was asked for.
CREATE TABLE notebook_passes (
    id INTEGER PRIMARY KEY NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    session_id INTEGER REFERENCES sessions ON DELETE CASCADE,
    token_id INTEGER REFERENCES api_tokens ON DELETE CASCADE,
    CHECK ((session_id IS NULL) != (token_id IS NULL))
) STRICT;
CREATE INDEX notebook_passes_by_job ON notebook_passes (job_id);
CREATE INDEX notebook_passes_by_session ON notebook_passes (session_id);
CREATE INDEX notebook_passes_by_token ON notebook_passes (token_id);

-- Every port on which a notebook has been served.
CREATE TABLE notebook_ports (
    port INTEGER PRIMARY KEY NOT NULL,
    -- Null while the port is free.
    job_id INTEGER,
    -- Whether another notebook has had the port before.
    is_reused INTEGER NOT NULL DEFAULT 0,
    assigned_at INTEGER NOT NULL
) STRICT;
