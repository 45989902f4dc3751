-- Courses, their assignments, and what students hand in. Nothing here refers to a job, so deleting
-- jobs never touches a hand-in or a grade.

CREATE TABLE courses (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    title TEXT NOT NULL,
    is_open INTEGER NOT NULL,
    -- Teachers are shown the join link again, so its secret is kept as it is.
    join_secret TEXT UNIQUE,
    created_by INTEGER REFERENCES users ON DELETE SET NULL,
    created_at INTEGER NOT NULL
) STRICT;

-- Members are kept by name, since a class list may name somebody who has no account yet.
CREATE TABLE course_members (
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    user_name TEXT NOT NULL COLLATE NOCASE,
    role TEXT NOT NULL,
    PRIMARY KEY (course_id, user_name)
) STRICT, WITHOUT ROWID;
CREATE INDEX course_members_by_name ON course_members (user_name);

-- A later user of the same name must not take over a deleted user's courses.
CREATE TRIGGER users_leave_courses AFTER DELETE ON users BEGIN
    DELETE FROM course_members WHERE user_name = old.name;
END;

-- Some class lists have only addresses. Such a place goes to the account that gets the address.
CREATE TRIGGER new_users_take_their_places AFTER INSERT ON users WHEN new.email_is_confirmed BEGIN
    UPDATE course_members SET user_name = new.name
    WHERE user_name = new.email AND NOT EXISTS (SELECT 1 FROM users WHERE name = new.email)
        AND course_id NOT IN (SELECT course_id FROM course_members WHERE user_name = new.name);
END;

CREATE TRIGGER users_take_their_places AFTER UPDATE OF email, email_is_confirmed ON users
WHEN new.email_is_confirmed BEGIN
    UPDATE course_members SET user_name = new.name
    WHERE user_name = new.email AND NOT EXISTS (SELECT 1 FROM users WHERE name = new.email)
        AND course_id NOT IN (SELECT course_id FROM course_members WHERE user_name = new.name);
END;

-- The members of these groups are students.
CREATE TABLE course_groups (
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    -- This is no foreign key, because all groups are written anew with each change to the setup.
    group_name TEXT NOT NULL,
    -- Whoever named the group could see its members. Otherwise the course's staff see only those
    -- who have taken part.
    is_listed INTEGER NOT NULL,
    PRIMARY KEY (course_id, group_name)
) STRICT, WITHOUT ROWID;

CREATE TABLE nicknames (
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    nickname TEXT NOT NULL COLLATE NOCASE,
    PRIMARY KEY (course_id, user_id),
    UNIQUE (course_id, nickname)
) STRICT, WITHOUT ROWID;

CREATE TABLE assignments (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    name TEXT NOT NULL COLLATE NOCASE,
    definition TEXT NOT NULL,
    -- A hash of all that decides a hand-in's results: the checks, the solution and the data.
    fingerprint TEXT NOT NULL,
    -- Each student's seed is derived from this, so that nobody can work out another's.
    seed_secret TEXT NOT NULL,
    pushed_by INTEGER REFERENCES users ON DELETE SET NULL,
    pushed_at INTEGER NOT NULL,
    UNIQUE (course_id, name)
) STRICT;

CREATE TABLE assignment_files (
    assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    modified_at INTEGER,
    PRIMARY KEY (assignment_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX assignment_files_by_digest ON assignment_files (digest);

-- What the solution printed. A row that is missing is made again by running the solution.
CREATE TABLE expected_outputs (
    assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    check_name TEXT NOT NULL,
    ranks INTEGER NOT NULL,
    -- This is 0 for a check that has no seed.
    seed INTEGER NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (assignment_id, fingerprint, check_name, ranks, seed)
) STRICT, WITHOUT ROWID;
CREATE INDEX expected_outputs_by_digest ON expected_outputs (digest);

CREATE TABLE hand_ins (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users,
    -- Null for a run of the visible checks, which counts for nothing.
    attempt INTEGER,
    -- The file to start from, or empty text if Skep is to look for it.
    main TEXT NOT NULL,
    handed_in_at INTEGER NOT NULL,
    idempotency_key TEXT,
    -- These three are null until it is graded. The points are before any late penalty.
    report TEXT,
    points REAL,
    fingerprint TEXT,
    -- A regrade keeps its results here until they are applied.
    awaits_regrade INTEGER NOT NULL DEFAULT 0,
    new_report TEXT,
    new_points REAL,
    new_fingerprint TEXT,
    UNIQUE (assignment_id, user_id, attempt)
) STRICT;
CREATE INDEX hand_ins_by_user ON hand_ins (user_id, idempotency_key);
CREATE INDEX hand_ins_to_grade ON hand_ins (user_id) WHERE points IS NULL OR awaits_regrade;

CREATE TABLE hand_in_files (
    hand_in_id INTEGER NOT NULL REFERENCES hand_ins ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    executable INTEGER NOT NULL,
    modified_at INTEGER,
    PRIMARY KEY (hand_in_id, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX hand_in_files_by_digest ON hand_in_files (digest);

-- Who commented, adjusted or changed a grade is text, so that the record outlives their account.
CREATE TABLE line_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    hand_in_id INTEGER NOT NULL REFERENCES hand_ins ON DELETE CASCADE,
    path TEXT NOT NULL,
    line INTEGER NOT NULL,
    text TEXT NOT NULL,
    author TEXT NOT NULL,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX line_comments_by_hand_in ON line_comments (hand_in_id);

CREATE TABLE extensions (
    assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    due INTEGER,
    extra_attempts INTEGER NOT NULL,
    PRIMARY KEY (assignment_id, user_id)
) STRICT, WITHOUT ROWID;

-- A grade is worked out again in each transaction that may change it.
CREATE TABLE grades (
    assignment_id INTEGER NOT NULL REFERENCES assignments ON DELETE CASCADE,
    user_id INTEGER NOT NULL REFERENCES users,
    points REAL,
    -- The hand-in that counts.
    hand_in_id INTEGER,
    late_penalty REAL NOT NULL DEFAULT 0,
    -- The sum of all adjustments. Each has its reason in grade_changes.
    adjustment REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (assignment_id, user_id)
) STRICT, WITHOUT ROWID;

-- The assignment or the quiz is named in text, so that its history outlives it.
CREATE TABLE grade_changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    course_id INTEGER NOT NULL REFERENCES courses ON DELETE CASCADE,
    assignment TEXT NOT NULL COLLATE NOCASE,
    user_id INTEGER NOT NULL REFERENCES users,
    old_points REAL,
    new_points REAL,
    author TEXT,
    reason TEXT NOT NULL,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX grade_changes_by_course ON grade_changes (course_id, user_id);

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
    SELECT digest, user_id FROM hand_in_files JOIN hand_ins ON hand_ins.id = hand_in_id;

CREATE TRIGGER assignment_files_release AFTER DELETE ON assignment_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER expected_outputs_release AFTER DELETE ON expected_outputs BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER hand_in_files_release AFTER DELETE ON hand_in_files BEGIN
    INSERT INTO released_contents VALUES (old.digest) ON CONFLICT DO NOTHING;
END;

-- The user whose storage holds a job's files and records. It is 0, which is nobody, for a job that
-- checks a hand-in: what a student stores must tell nothing of what a hidden run wrote.
ALTER TABLE jobs ADD COLUMN storage_id INTEGER AS (iif(plan ->> 'grading' IS NULL, owner_id, 0));
CREATE INDEX grading_jobs ON jobs (id) WHERE storage_id = 0;

DROP TRIGGER job_files_charge;
CREATE TRIGGER job_files_charge AFTER INSERT ON job_files BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES ((SELECT storage_id FROM jobs WHERE id = new.job_id), new.digest, new.size, 1, 0)
    ON CONFLICT DO UPDATE SET job_references = job_references + 1;
    UPDATE user_storage SET record_bytes = record_bytes + 256
    WHERE user_id = (SELECT storage_id FROM jobs WHERE id = new.job_id);
END;

DROP TRIGGER job_files_refund;
CREATE TRIGGER job_files_refund AFTER DELETE ON job_files BEGIN
    UPDATE user_contents SET job_references = job_references - 1
    WHERE user_id = (SELECT storage_id FROM jobs WHERE id = old.job_id) AND content = old.digest;
    UPDATE user_storage SET record_bytes = record_bytes - 256
    WHERE user_id = (SELECT storage_id FROM jobs WHERE id = old.job_id);
END;

DROP TRIGGER jobs_charge;
CREATE TRIGGER jobs_charge AFTER INSERT ON jobs BEGIN
    UPDATE user_storage SET record_bytes = record_bytes + new.record_bytes WHERE user_id = new.storage_id;
END;

DROP TRIGGER jobs_recharge;
CREATE TRIGGER jobs_recharge AFTER UPDATE ON jobs WHEN new.record_bytes != old.record_bytes BEGIN
    UPDATE user_storage SET record_bytes = record_bytes + new.record_bytes - old.record_bytes
    WHERE user_id = new.storage_id;
END;

DROP TRIGGER jobs_refund;
CREATE TRIGGER jobs_refund AFTER DELETE ON jobs BEGIN
    UPDATE user_storage SET record_bytes = record_bytes - old.record_bytes WHERE user_id = old.storage_id;
END;
