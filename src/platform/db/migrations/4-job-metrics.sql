-- Each job's AIP_TENSORBOARD_LOG_DIR, whose scalars become series that the job owns.
CREATE TABLE event_sources (
    workload INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    uri TEXT NOT NULL, -- ends in a slash
    tensorboard TEXT NOT NULL, -- that gets a copy of them, or ''
    since INTEGER NOT NULL, -- files that have not changed since then are another job's
    is_owed INTEGER NOT NULL DEFAULT 0, -- the job has ended, and its last reading has not
    point_count INTEGER NOT NULL DEFAULT 0 -- that have been read
) STRICT;

CREATE INDEX event_sources_owed ON event_sources (workload) WHERE is_owed;

-- How far each file has been read. It moves in the transaction that stores the points.
CREATE TABLE event_files (
    workload INTEGER NOT NULL REFERENCES event_sources ON DELETE CASCADE,
    name TEXT NOT NULL, -- below the folder
    position INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL, -- of its first bytes, by which another file of that name is told
    damage_count INTEGER NOT NULL,
    PRIMARY KEY (workload, name)
) STRICT, WITHOUT ROWID;

-- The tags of each subfolder, which TensorBoard calls a run.
CREATE TABLE event_tags (
    workload INTEGER NOT NULL REFERENCES event_sources ON DELETE CASCADE,
    run TEXT NOT NULL,
    tag TEXT NOT NULL,
    series INTEGER NOT NULL,
    PRIMARY KEY (workload, run, tag)
) STRICT, WITHOUT ROWID;

-- What was left unread, and why.
CREATE TABLE event_warnings (
    workload INTEGER NOT NULL REFERENCES event_sources ON DELETE CASCADE,
    text TEXT NOT NULL,
    PRIMARY KEY (workload, text)
) STRICT, WITHOUT ROWID;
