-- Quizzes, and the students' attempts at them.

CREATE TABLE quizzes (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    name TEXT NOT NULL COLLATE NOCASE,
    settings TEXT NOT NULL,
    question_count INTEGER NOT NULL,
    -- The GIFT text as the teacher wrote it, with its comments, for them to edit again.
    source TEXT NOT NULL,
    UNIQUE (course_id, name)
) STRICT;

-- A quiz's newest version has its present questions. An older one stays for its attempts.
CREATE TABLE quiz_versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    quiz_id INTEGER NOT NULL REFERENCES quizzes ON DELETE CASCADE,
    questions TEXT NOT NULL
) STRICT;
CREATE INDEX quiz_versions_by_quiz ON quiz_versions (quiz_id);

-- A user with a submitted attempt has rows in grade_changes, and so cannot be deleted.
CREATE TABLE quiz_attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    quiz_id INTEGER NOT NULL REFERENCES quizzes ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    -- Null for a preview by a teacher or an assistant, which counts for nothing.
    number INTEGER,
    version_id INTEGER NOT NULL REFERENCES quiz_versions ON DELETE CASCADE,
    started_at INTEGER NOT NULL,
    saved_at INTEGER NOT NULL,
    -- These two are null until it is submitted. The share is of its version's points, from 0 to 1.
    submitted_at INTEGER,
    share REAL,
    sheet TEXT NOT NULL,
    UNIQUE (quiz_id, user_id, number)
) STRICT;
CREATE INDEX quiz_attempts_by_version ON quiz_attempts (version_id);
CREATE INDEX quiz_attempts_open ON quiz_attempts (quiz_id) WHERE submitted_at IS NULL;

CREATE TABLE quiz_extensions (
    quiz_id INTEGER NOT NULL REFERENCES quizzes ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    due INTEGER,
    extra_attempts INTEGER NOT NULL,
    PRIMARY KEY (quiz_id, user_id)
) STRICT, WITHOUT ROWID;

-- A grade is worked out again in each transaction that may change it.
CREATE TABLE quiz_grades (
    quiz_id INTEGER NOT NULL REFERENCES quizzes ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    points REAL NOT NULL,
    PRIMARY KEY (quiz_id, user_id)
) STRICT, WITHOUT ROWID;
