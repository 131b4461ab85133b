-- Where a request's time went.
ALTER TABLE requests ADD COLUMN spans TEXT;

-- Runs by age, and children in order. No other query has these conditions, so no other plan changes.
CREATE INDEX processes_roots ON processes (namespace, created_at, id) WHERE parent IS NULL AND NOT deleted;
CREATE INDEX processes_in_order ON processes (parent, position) WHERE position > 0;
CREATE INDEX processes_in_order_by_request ON processes (parent_request, position) WHERE position > 0;

-- What each run waits for.
ALTER TABLE decisions ADD COLUMN root_name TEXT;
UPDATE decisions SET root_name = (SELECT coalesce(p.root_name, p.name) FROM processes p WHERE p.id = decisions.process)
    WHERE closed_at IS NULL;
CREATE INDEX decisions_by_root ON decisions (namespace, root_name) WHERE closed_at IS NULL AND root_name IS NOT NULL;
