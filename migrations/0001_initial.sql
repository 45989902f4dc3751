-- Times are milliseconds since 1970. Columns named like a model type hold it as JSON.
-- Tokens and credentials are stored as BLAKE3 hashes, passwords as argon2 hashes.

CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role TEXT NOT NULL,
    source TEXT NOT NULL,
    password_hash TEXT,
    email TEXT,
    disabled INTEGER NOT NULL DEFAULT 0,
    -- Rises whenever its logins are ended, so that one that was then under way ends too.
    generation INTEGER NOT NULL DEFAULT 0,
    -- Null for the cluster's.
    home_quota_mb INTEGER,
    shares INTEGER NOT NULL DEFAULT 1,
    -- The link with which its password can be chosen, once.
    link_hash TEXT UNIQUE,
    link_expires_at INTEGER,
    last_login_at INTEGER,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE api_tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX api_tokens_by_user ON api_tokens (user_id);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    user_id INTEGER REFERENCES users ON DELETE CASCADE,
    data TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE INDEX sessions_by_user ON sessions (user_id);

CREATE TABLE join_tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    uses_left INTEGER NOT NULL,
    created_by INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE nodes (
    name TEXT PRIMARY KEY NOT NULL COLLATE NOCASE,
    -- Null once revoked.
    credential_hash TEXT UNIQUE,
    -- Null until its worker has connected.
    machine TEXT,
    labels TEXT NOT NULL DEFAULT '[]',
    -- Why it takes no jobs until an admin resumes it.
    drain_reason TEXT,
    joined_at INTEGER NOT NULL
) STRICT;

CREATE TABLE node_events (
    id INTEGER PRIMARY KEY NOT NULL,
    node TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE,
    at INTEGER NOT NULL,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX node_events_by_node ON node_events (node);

-- Empty until an admin first changes something, which stands for the one queue that a cluster begins with.
CREATE TABLE queues (name TEXT PRIMARY KEY NOT NULL, terms TEXT NOT NULL) STRICT;
CREATE TABLE user_groups (name TEXT PRIMARY KEY NOT NULL, terms TEXT NOT NULL) STRICT;
CREATE TABLE reservations (name TEXT PRIMARY KEY NOT NULL, terms TEXT NOT NULL) STRICT;

-- AUTOINCREMENT remembers the highest id, so that a deleted job's is never used again.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    owner_id INTEGER NOT NULL REFERENCES users,
    state TEXT NOT NULL,
    spec TEXT NOT NULL,
    plan TEXT NOT NULL,
    standing TEXT NOT NULL,
    member TEXT,
    -- A member's inputs and build are its array's.
    array_id INTEGER REFERENCES jobs ON DELETE CASCADE,
    tally TEXT,
    shape TEXT,
    build_attempt INTEGER NOT NULL,
    builder TEXT,
    build_reused_from INTEGER,
    -- Set once the build has succeeded. This column is the build cache.
    build_key TEXT,
    attempt INTEGER NOT NULL,
    placement TEXT NOT NULL,
    stopping TEXT,
    outcome TEXT,
    notes TEXT NOT NULL,
    submitted_at INTEGER NOT NULL,
    started_at INTEGER,
    finished_at INTEGER,
    files_removed_at INTEGER,
    idempotency_key TEXT,
    request_hash TEXT
) STRICT;
CREATE INDEX jobs_by_owner ON jobs (owner_id, array_id, id);
CREATE INDEX jobs_by_array ON jobs (array_id, id);
CREATE INDEX jobs_by_state ON jobs (state, array_id, id);
CREATE INDEX jobs_by_build_key ON jobs (build_key) WHERE build_key IS NOT NULL;
CREATE INDEX jobs_with_files ON jobs (finished_at) WHERE files_removed_at IS NULL;
CREATE UNIQUE INDEX jobs_by_idempotency_key ON jobs (owner_id, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE job_events (
    id INTEGER PRIMARY KEY NOT NULL,
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    at INTEGER NOT NULL,
    event TEXT NOT NULL
) STRICT;
CREATE INDEX job_events_by_job ON job_events (job_id);

-- What each attempt had of the cluster. It stays when its job is deleted.
CREATE TABLE usage (
    job_id INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    name TEXT NOT NULL,
    user_id INTEGER NOT NULL REFERENCES users,
    group_name TEXT,
    queue TEXT NOT NULL,
    cores INTEGER NOT NULL,
    placement TEXT NOT NULL,
    eligible_at INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    was_in_turn INTEGER NOT NULL,
    PRIMARY KEY (job_id, attempt)
) STRICT, WITHOUT ROWID;
CREATE INDEX usage_by_end ON usage (finished_at);

-- The cores of all registered nodes, from each time until the next.
CREATE TABLE capacity (at INTEGER PRIMARY KEY NOT NULL, cores INTEGER NOT NULL) STRICT;

CREATE TABLE job_traces (job_id INTEGER PRIMARY KEY NOT NULL REFERENCES jobs ON DELETE CASCADE, trace TEXT NOT NULL) STRICT;

CREATE TABLE job_files (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    origin TEXT NOT NULL,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    PRIMARY KEY (job_id, origin, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX job_files_by_digest ON job_files (digest);

CREATE TABLE home_files (
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    modified_at INTEGER NOT NULL,
    PRIMARY KEY (user_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX home_files_by_digest ON home_files (digest);

-- Names are text, so that an entry outlives what it is about.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    at INTEGER NOT NULL,
    actor TEXT COLLATE NOCASE,
    action TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_actor ON audit (actor);

CREATE TABLE notice (id INTEGER PRIMARY KEY NOT NULL CHECK (id = 1), text TEXT NOT NULL) STRICT;

-- Mail that has not been sent yet. Alerts to one address are gathered in one row.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    address TEXT NOT NULL,
    -- Whose job it is about.
    owner_id INTEGER,
    is_alert INTEGER NOT NULL,
    subject TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX outbox_alerts ON outbox (address) WHERE is_alert;
CREATE INDEX outbox_by_owner ON outbox (owner_id);
