-- The keys that have sealed secrets. Each is a file in the keys folder, and the newest seals.
CREATE TABLE secret_keys (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    create_time INTEGER NOT NULL
) STRICT;

-- A project's named secrets, and its logins, whose names are registries.
CREATE TABLE secrets (
    project INTEGER NOT NULL REFERENCES projects,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    username TEXT NOT NULL, -- of a login
    sealed BLOB NOT NULL, -- see access/seal.h
    author TEXT NOT NULL,
    update_time INTEGER NOT NULL,
    PRIMARY KEY (project, kind, name)
) STRICT;

-- Projects whose workloads reach no network but the server.
CREATE TABLE isolated_projects (project INTEGER PRIMARY KEY REFERENCES projects) STRICT;
