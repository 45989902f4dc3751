-- The node that made a reusable build, and the digest of that node's record of what the build read.
-- Builds from before have no record, and are not reused.
ALTER TABLE jobs ADD COLUMN build_node TEXT;
ALTER TABLE jobs ADD COLUMN build_record TEXT;
UPDATE jobs SET build_key = NULL WHERE build_key IS NOT NULL;

-- An array has rows only for the members that it has made. This finds the array that has reserved an id.
CREATE INDEX arrays_by_first_member ON jobs (tally ->> 'first') WHERE tally IS NOT NULL;
