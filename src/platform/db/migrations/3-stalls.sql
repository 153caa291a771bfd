-- Attempts that have shown no sign of life since a time. A row goes when its attempt moves again.
CREATE TABLE stalls (
    workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    since INTEGER NOT NULL,
    was_restarted INTEGER NOT NULL, -- as its job had asked
    PRIMARY KEY (workload, attempt)
) STRICT, WITHOUT ROWID;

-- How a workload last failed, and how many times in a row it has failed so.
CREATE TABLE repeated_failures (
    workload INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    signature TEXT NOT NULL,
    count INTEGER NOT NULL,
    time INTEGER NOT NULL
) STRICT;
