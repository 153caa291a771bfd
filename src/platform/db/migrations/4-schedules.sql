-- What is kept beside each Schedule. See control/schedule/schedule.h.
CREATE TABLE schedules (
    name TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL, -- these three as workload_authorise gave them
    identity INTEGER NOT NULL,
    is_trusted INTEGER NOT NULL,
    due INTEGER, -- when to look at it, in seconds since 1970; NULL unless it is active
    held_by INTEGER -- while a tick waits for room: its starting runs plus its active ones
) STRICT;

CREATE INDEX schedules_by_due ON schedules (due) WHERE due IS NOT NULL;

-- The runs that a schedule has begun, until it has seen them end.
CREATE TABLE schedule_runs (
    run INTEGER PRIMARY KEY REFERENCES resources ON DELETE CASCADE,
    schedule TEXT NOT NULL REFERENCES schedules ON DELETE CASCADE
) STRICT;

CREATE INDEX schedule_runs_by_schedule ON schedule_runs (schedule);
