CREATE TABLE files (
    id TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    size BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    kept_until DOUBLE PRECISION NOT NULL,
    uploader TEXT,
    sha256 TEXT
);

CREATE TABLE file_holds (
    id TEXT PRIMARY KEY,
    file TEXT NOT NULL,
    process TEXT NOT NULL,
    owner TEXT NOT NULL
);
CREATE INDEX file_holds_by_file ON file_holds (file);
CREATE INDEX file_holds_by_process ON file_holds (process, file);
CREATE INDEX file_holds_by_owner ON file_holds (owner);

CREATE TABLE file_usage (
    id TEXT PRIMARY KEY,
    size BIGINT NOT NULL
);

ALTER TABLE processes ADD COLUMN has_files BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE parcels ADD COLUMN files TEXT NOT NULL DEFAULT '[]';
