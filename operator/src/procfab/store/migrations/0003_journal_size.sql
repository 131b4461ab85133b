-- What the effects of a turn hold, which is bounded.
ALTER TABLE events ADD COLUMN journal_size BIGINT NOT NULL DEFAULT 0;
