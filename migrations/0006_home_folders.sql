-- Home folders become real directories. The rows of home_files are now only the files that the
-- server has yet to move there, which it does when it starts.

-- The folder of homes that this cluster uses. There is one row, once a server has started.
CREATE TABLE homes_folder (
    -- The text of that folder's file skep-homes-id.
    id TEXT NOT NULL,
    -- The id is noted before the file is written, so that a crash leaves no folder unrecognised.
    is_set_up INTEGER NOT NULL,
    -- Null for the one in the data folder.
    path TEXT
) STRICT;

-- The columns home_bytes and home_files of user_storage now hold the server's last count, so moving
-- a file out of home_files does not lower them.
DROP TRIGGER home_files_refund;
CREATE TRIGGER home_files_refund AFTER DELETE ON home_files BEGIN
    UPDATE user_contents SET home_references = home_references - 1
    WHERE user_id = old.user_id AND content = old.digest;
END;

-- Large files in home folders whose contents are known. Jobs are not charged for these contents
-- again, and clients need not send them again. A row holds no blob, and is deleted once its file is
-- found to have another size or time.
CREATE TABLE home_contents (
    user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    path TEXT NOT NULL,
    content TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_at INTEGER NOT NULL,
    PRIMARY KEY (user_id, path)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER home_contents_charge AFTER INSERT ON home_contents BEGIN
    INSERT INTO user_contents (user_id, content, size, job_references, home_references)
    VALUES (new.user_id, new.content, new.size, 0, 1)
    ON CONFLICT DO UPDATE SET home_references = home_references + 1;
END;

CREATE TRIGGER home_contents_refund AFTER DELETE ON home_contents BEGIN
    UPDATE user_contents SET home_references = home_references - 1
    WHERE user_id = old.user_id AND content = old.content;
END;

-- Users and groups that have been deleted, and whose folders are still in their places.
CREATE TABLE deleted_homes (user_id INTEGER PRIMARY KEY NOT NULL) STRICT;
CREATE TABLE deleted_group_folders (name TEXT PRIMARY KEY NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER users_leave_home AFTER DELETE ON users BEGIN
    INSERT INTO deleted_homes VALUES (old.id) ON CONFLICT DO NOTHING;
END;
