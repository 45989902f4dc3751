-- The shells that users have open. A shell is no job. It lives on its node, and this row lets the
-- server find it again after a restart.
CREATE TABLE shells (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    node TEXT NOT NULL,
    folder TEXT NOT NULL,
    -- The groups whose folders the shell sees, as a JSON array of their names.
    group_names TEXT NOT NULL,
    opened_at INTEGER NOT NULL
) STRICT;
