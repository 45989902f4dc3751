-- The cards that an attempt had, on all of its nodes together.
ALTER TABLE usage ADD COLUMN gpus INTEGER NOT NULL DEFAULT 0;
