-- Gangs of processes that are wanted, each on behalf of a resource. Ids are in order of submission.
-- Times are microseconds since 1970, and 0 until they are known.
CREATE TABLE workloads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL UNIQUE REFERENCES resources (name) ON DELETE CASCADE,
    kind TEXT NOT NULL,
    job_id TEXT NOT NULL UNIQUE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL,
    identity INTEGER NOT NULL,
    is_trusted INTEGER NOT NULL, -- it may run without a sandbox
    parent INTEGER NOT NULL, -- the workload that submitted it, or 0
    depth INTEGER NOT NULL,
    millicpus INTEGER NOT NULL, -- these two as asked for, by all its replicas together
    memory_bytes INTEGER NOT NULL,
    timeout INTEGER NOT NULL,
    restarts TEXT NOT NULL,

    phase TEXT NOT NULL DEFAULT 'waiting',
    was_announced INTEGER NOT NULL DEFAULT 0, -- its owner shows that it has to wait
    is_cancelled INTEGER NOT NULL DEFAULT 0,
    deadline INTEGER NOT NULL DEFAULT 0,
    restart_time INTEGER NOT NULL DEFAULT 0,
    attempt_count INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The control loop reads through these, so ended workloads cost it nothing.
CREATE INDEX workloads_waiting ON workloads (id) WHERE phase = 'waiting';
CREATE INDEX workloads_unannounced ON workloads (id) WHERE phase = 'waiting' AND NOT was_announced;
CREATE INDEX workloads_waiting_by_parent ON workloads (parent) WHERE phase = 'waiting' AND parent;
CREATE INDEX workloads_active ON workloads (parent) WHERE phase = 'active';

-- Each run of a workload's gang. Numbers start at 1.
CREATE TABLE attempts (
    workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,
    number INTEGER NOT NULL,
    first_port INTEGER NOT NULL,
    last_port INTEGER NOT NULL,
    create_time INTEGER NOT NULL,
    start_time INTEGER NOT NULL DEFAULT 0,
    stop_reason TEXT NOT NULL DEFAULT '',
    stop_time INTEGER NOT NULL DEFAULT 0,
    end_time INTEGER NOT NULL DEFAULT 0,
    has_lines INTEGER NOT NULL DEFAULT 0,
    packages TEXT,
    PRIMARY KEY (workload, number)
) STRICT;

CREATE INDEX attempts_live ON attempts (first_port) WHERE end_time = 0;

CREATE TABLE replicas (
    workload INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    phase TEXT NOT NULL DEFAULT 'absent',
    ending TEXT NOT NULL DEFAULT '',
    code INTEGER NOT NULL DEFAULT 0,
    detail TEXT NOT NULL DEFAULT '',
    start_time INTEGER NOT NULL DEFAULT 0,
    end_time INTEGER NOT NULL DEFAULT 0,
    log_offset INTEGER NOT NULL DEFAULT 0, -- all before it is in log_lines
    in_traceback INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (workload, attempt, position),
    FOREIGN KEY (workload, attempt) REFERENCES attempts ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
