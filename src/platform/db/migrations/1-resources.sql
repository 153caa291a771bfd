-- The API's resources. Times are microseconds since 1970. No two resources are created at the same
-- one, so it serves as their key, and every index keeps equal entries in order of creation.
CREATE TABLE resources (
    create_time INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    document TEXT NOT NULL
) STRICT;

-- The rest is derived from the documents, so that a list reads only those that it returns.

-- A path stands for every region: projects/123/locations/-/customJobs.
CREATE TABLE collections (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE listings (
    create_time INTEGER PRIMARY KEY REFERENCES resources ON DELETE CASCADE,
    collection INTEGER NOT NULL,
    location TEXT NOT NULL,
    update_time INTEGER NOT NULL,
    state TEXT NOT NULL,
    display_name TEXT NOT NULL
) STRICT;

-- What follows create_time lets a walk in that order test a filter without leaving the index.
CREATE INDEX listings_by_create_time
    ON listings (collection, create_time, location, state, display_name);
CREATE INDEX listings_by_update_time
    ON listings (collection, update_time, create_time, location, state, display_name);
CREATE INDEX listings_by_display_name
    ON listings (collection, display_name, create_time, location, state);
CREATE INDEX listings_by_state ON listings (collection, state, create_time, location);
CREATE INDEX listings_by_location ON listings (collection, location);

CREATE TABLE labels (
    create_time INTEGER NOT NULL REFERENCES resources ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    collection INTEGER NOT NULL,
    PRIMARY KEY (create_time, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX labels_by_key ON labels (collection, key, create_time, value);
CREATE INDEX labels_by_value ON labels (collection, key, value, create_time);
