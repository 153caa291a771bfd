-- Everything that a user makes belongs to a project.
CREATE TABLE projects (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    create_time INTEGER NOT NULL
) STRICT;
