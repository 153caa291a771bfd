-- A sealed bucket is a read-only view of files that the server keeps. A project has at most one.
ALTER TABLE buckets ADD COLUMN is_sealed INTEGER NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX buckets_sealed ON buckets (project) WHERE is_sealed;

-- A folder of a model's files. The row comes before the folder and goes after it, so a crash never
-- leaves one that is not accounted for.
CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    bucket TEXT NOT NULL,
    is_discarded INTEGER NOT NULL DEFAULT 0, -- its last version has been deleted
    files TEXT -- [{"name", "size", "sha256"}], once a version has it
) STRICT;
CREATE INDEX artifacts_discarded ON artifacts (id) WHERE is_discarded;

CREATE TABLE models (
    name TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    last_number INTEGER NOT NULL,
    shared TEXT NOT NULL -- the "displayName", "description" and "labels" of all its versions
) STRICT;

CREATE TABLE model_versions (
    name TEXT PRIMARY KEY, -- MODEL@NUMBER
    model TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    number INTEGER NOT NULL,
    labels TEXT NOT NULL, -- its own
    artifact TEXT REFERENCES artifacts,
    provenance TEXT NOT NULL,
    UNIQUE (model, number)
) STRICT;
CREATE INDEX model_versions_by_artifact ON model_versions (artifact);

CREATE TABLE model_aliases (
    model TEXT NOT NULL,
    alias TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (model, alias),
    FOREIGN KEY (model, number) REFERENCES model_versions (model, number) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX model_aliases_by_version ON model_aliases (model, number);

CREATE TABLE model_holds (
    holder TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    use TEXT NOT NULL,
    version TEXT NOT NULL REFERENCES model_versions,
    PRIMARY KEY (holder, use, version)
) STRICT, WITHOUT ROWID;
CREATE INDEX model_holds_by_version ON model_holds (version);

-- Uploads, exports and checks that are still to be done, in order of arrival.
CREATE TABLE model_tasks (
    id INTEGER PRIMARY KEY,
    operation TEXT NOT NULL UNIQUE,
    project INTEGER NOT NULL REFERENCES projects,
    kind TEXT NOT NULL,
    wish TEXT NOT NULL
) STRICT;
