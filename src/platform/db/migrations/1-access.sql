-- Users and service accounts. Ids are never used again, so a new member inherits nothing from a
-- removed one of the same name.
CREATE TABLE principals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    project INTEGER REFERENCES projects, -- a service account's; NULL for a user
    is_site_admin INTEGER NOT NULL,
    create_time INTEGER NOT NULL,
    CHECK (project IS NULL OR NOT is_site_admin)
) STRICT;

CREATE TABLE bindings (
    principal INTEGER NOT NULL REFERENCES principals ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    role TEXT NOT NULL,
    PRIMARY KEY (principal, project, role)
) STRICT, WITHOUT ROWID;

-- Tokens and keys. Nothing here lets a reader of the database sign in.
CREATE TABLE credentials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE, -- SHA-256 of the token, or of the key's id
    public_key BLOB,
    principal INTEGER NOT NULL REFERENCES principals ON DELETE CASCADE,
    sponsor INTEGER REFERENCES principals ON DELETE CASCADE, -- who acts as a service account
    parent INTEGER REFERENCES credentials ON DELETE CASCADE,
    only_project INTEGER REFERENCES projects,
    note TEXT NOT NULL, -- a job's name, a key's id, or the owner's words
    create_time INTEGER NOT NULL,
    expire_time INTEGER
) STRICT;
CREATE INDEX credentials_by_principal ON credentials (principal);
CREATE INDEX credentials_by_parent ON credentials (parent) WHERE parent IS NOT NULL;
CREATE INDEX credentials_by_expiry ON credentials (expire_time) WHERE expire_time IS NOT NULL;
CREATE INDEX credentials_by_job ON credentials (note) WHERE kind = 'job';

-- It holds names, not references, as it outlasts what it tells of.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    last_time INTEGER NOT NULL,
    count INTEGER NOT NULL,
    is_refusal INTEGER NOT NULL,
    caller TEXT NOT NULL,
    credential INTEGER NOT NULL,
    job TEXT NOT NULL,
    peer TEXT NOT NULL,
    permission TEXT NOT NULL,
    resource TEXT NOT NULL,
    project TEXT NOT NULL,
    reason TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_time ON audit (time);
CREATE INDEX audit_by_project ON audit (project, time);
