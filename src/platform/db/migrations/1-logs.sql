-- What jobs have printed. An id is a line's insertId, so it is never used twice.
CREATE TABLE log_lines (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL,
    job_id TEXT NOT NULL,
    task TEXT NOT NULL,
    time INTEGER NOT NULL,
    severity INTEGER NOT NULL,
    text TEXT NOT NULL -- UTF-8 without NULs
) STRICT;

CREATE INDEX log_lines_by_job ON log_lines (job_id, id, time);
CREATE INDEX log_lines_by_job_and_time ON log_lines (job_id, time);
CREATE INDEX log_lines_by_project_and_time ON log_lines (project, time);

-- Deleted jobs whose lines were too many to remove at once. No reader sees those lines.
CREATE TABLE log_leftovers (job_id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
