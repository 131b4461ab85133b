-- Sizes, by which memory is set aside before a value is read.
ALTER TABLE payloads ADD COLUMN size BIGINT;
ALTER TABLE journal ADD COLUMN outcome_size BIGINT;
DROP INDEX payloads_by_owner;
CREATE INDEX payloads_by_owner ON payloads (owner, size);

-- Work that is done in batches.
ALTER TABLE processes ADD COLUMN ending TEXT;
CREATE INDEX processes_due ON processes (wake_at, namespace, created_at, id) WHERE wake_at IS NOT NULL;
CREATE INDEX journal_outcomes ON journal (process, turn, once, request, outcome_size) WHERE outcome IS NOT NULL;
CREATE INDEX requests_open_in_order ON requests (process, position) WHERE finished_at IS NULL;

CREATE INDEX decisions_by_age ON decisions (namespace, created_at, id) WHERE closed_at IS NULL;
