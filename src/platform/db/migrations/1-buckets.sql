-- A bucket's name is unique across projects, as in Cloud Storage. An id is never used again.
CREATE TABLE buckets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    project INTEGER NOT NULL REFERENCES projects,
    metageneration INTEGER NOT NULL,
    create_time INTEGER NOT NULL,
    update_time INTEGER NOT NULL,
    settings TEXT NOT NULL
) STRICT;
CREATE INDEX buckets_by_project ON buckets (project, name);

-- What is remembered about a file, for as long as it looks the same. While an object is being
-- replaced its name has two rows, and the file decides which counts.
CREATE TABLE objects (
    bucket INTEGER NOT NULL REFERENCES buckets ON DELETE CASCADE,
    name TEXT NOT NULL,
    generation INTEGER NOT NULL,
    inode INTEGER NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    ctime_ns INTEGER NOT NULL, -- 0 until the file has taken its name
    metageneration INTEGER NOT NULL,
    update_time INTEGER NOT NULL,
    crc32c INTEGER,
    md5 BLOB,
    attributes TEXT,
    PRIMARY KEY (bucket, name, generation)
) STRICT, WITHOUT ROWID;

-- Resumable uploads. An upload's id is a credential, so only its hash is here.
CREATE TABLE uploads (
    id_hash TEXT PRIMARY KEY,
    bucket INTEGER NOT NULL REFERENCES buckets ON DELETE CASCADE,
    name TEXT NOT NULL,
    request TEXT NOT NULL,
    total INTEGER NOT NULL, -- -1 while it is unknown
    saved INTEGER NOT NULL, -- bytes that are synced
    generation INTEGER NOT NULL, -- of the object, from just before it appears; otherwise 0
    expire_time INTEGER NOT NULL
) STRICT;
CREATE INDEX uploads_by_bucket ON uploads (bucket);
