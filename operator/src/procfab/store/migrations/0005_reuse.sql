-- Pods that serve siblings in turn.
ALTER TABLE pods ADD COLUMN parent_request TEXT;
ALTER TABLE pods ADD COLUMN reusable BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE pods ADD COLUMN reuses BIGINT NOT NULL DEFAULT 0;
CREATE INDEX pods_by_parent_request ON pods (parent_request, process) WHERE parent_request IS NOT NULL;
CREATE INDEX processes_in_line_by_parent ON processes (parent_request, contract, in_line_since, position)
    WHERE in_line_since IS NOT NULL;
