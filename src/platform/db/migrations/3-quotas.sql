-- The limits that admins have set for a project, in place of the configuration's.
CREATE TABLE quotas (
    project INTEGER NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    amount INTEGER NOT NULL, -- millicpus, bytes or a count; the largest integer for no limit
    PRIMARY KEY (project, name)
) STRICT, WITHOUT ROWID;
