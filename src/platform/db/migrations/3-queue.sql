ALTER TABLE workloads ADD COLUMN accelerator TEXT NOT NULL DEFAULT '';
ALTER TABLE workloads ADD COLUMN accelerator_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN pool TEXT NOT NULL DEFAULT '';
ALTER TABLE workloads ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN is_spot INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN phase_time INTEGER NOT NULL DEFAULT 0; -- since when it is in its phase
ALTER TABLE workloads ADD COLUMN time_used INTEGER NOT NULL DEFAULT 0; -- active, before that
ALTER TABLE workloads ADD COLUMN share INTEGER NOT NULL DEFAULT 0; -- of the site, in billionths
ALTER TABLE workloads ADD COLUMN eviction TEXT NOT NULL DEFAULT ''; -- why it must go back to the queue
ALTER TABLE workloads ADD COLUMN eviction_count INTEGER NOT NULL DEFAULT 0; -- attempts that ended so
ALTER TABLE attempts ADD COLUMN eviction TEXT NOT NULL DEFAULT '';

UPDATE workloads SET phase_time = CAST(strftime('%s') AS INTEGER) * 1000000 WHERE phase != 'ended';

-- The room of pools. Each amount is like {"millicpus": 1, "memoryBytes": 1, "accelerators": {"NAME": 1}}.
CREATE TABLE reservations (
    id INTEGER PRIMARY KEY,
    pool TEXT NOT NULL UNIQUE,
    project INTEGER NOT NULL REFERENCES projects,
    wanted TEXT NOT NULL,
    reserved TEXT NOT NULL,
    maximum TEXT NOT NULL
) STRICT;

-- How much of the site a project's jobs have held of late, in billionths, as it stood at `time`.
-- Those that are active are not in it yet.
CREATE TABLE past_use (
    project INTEGER PRIMARY KEY REFERENCES projects,
    share INTEGER NOT NULL,
    time INTEGER NOT NULL
) STRICT;

-- When the job that had waited longest last started. It has one row.
CREATE TABLE last_turn (time INTEGER NOT NULL) STRICT;
INSERT INTO last_turn VALUES (0);

-- All that a scheduling pass reads of the waiting workloads, so that it need not visit their rows.
CREATE INDEX workloads_queue ON workloads (id, project, millicpus, memory_bytes, accelerator_count,
    accelerator, pool, priority, is_spot, is_service, phase_time, timeout, time_used, parent, depth,
    phase) WHERE phase = 'waiting';
CREATE INDEX workloads_live_by_project ON workloads (project) WHERE phase != 'ended';
DROP INDEX workloads_waiting_by_parent;
DROP INDEX workloads_waiting_services;
