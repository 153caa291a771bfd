-- Runs of KFP pipelines. See control/kfp/run.h and task.h. Times are microseconds since 1970.
CREATE TABLE kfp_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE REFERENCES resources (name) ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL, -- these four as workload_authorise gave them
    identity INTEGER NOT NULL,
    is_trusted INTEGER NOT NULL,
    parent TEXT NOT NULL,

    is_cancelled INTEGER NOT NULL DEFAULT 0,
    is_halted INTEGER NOT NULL DEFAULT 0,
    task_count INTEGER NOT NULL DEFAULT 0,
    steps_under_way INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE kfp_tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES kfp_runs ON DELETE CASCADE,
    parent INTEGER NOT NULL, -- 0 for the root
    dag TEXT NOT NULL, -- these two find it in the spec, and are '' for the root
    name TEXT NOT NULL,
    iteration INTEGER NOT NULL, -- or -1
    key TEXT NOT NULL,
    title TEXT NOT NULL,
    kind TEXT NOT NULL,
    is_spared INTEGER NOT NULL,
    create_time INTEGER NOT NULL,

    state TEXT NOT NULL DEFAULT 'waiting',
    due INTEGER NOT NULL, -- when the engine must look at it; 0 for never, 1 for at once
    blockers INTEGER NOT NULL,
    children INTEGER NOT NULL DEFAULT 0,
    children_ended INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    start_time INTEGER NOT NULL DEFAULT 0,
    end_time INTEGER NOT NULL DEFAULT 0,
    code INTEGER NOT NULL DEFAULT 0, -- of its error
    message TEXT NOT NULL DEFAULT '', -- of its error, or why it was not triggered
    culprit INTEGER NOT NULL DEFAULT 0 -- the task where its error began
) STRICT;

CREATE UNIQUE INDEX kfp_tasks_by_parent ON kfp_tasks (run, parent, name, iteration);
CREATE INDEX kfp_tasks_due ON kfp_tasks (run, due) WHERE due > 0;
CREATE INDEX kfp_tasks_ready ON kfp_tasks (run) WHERE state = 'ready' AND due = 0;

-- One row for each value, so that an iteration reads its own item and not the whole list.
CREATE TABLE kfp_values (
    task INTEGER NOT NULL REFERENCES kfp_tasks ON DELETE CASCADE,
    is_output INTEGER NOT NULL,
    is_artifact INTEGER NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON: a parameter's value, or a list of Google's Artifacts
    PRIMARY KEY (task, is_output, is_artifact, name)
) STRICT;

CREATE TABLE kfp_attempts (
    step INTEGER PRIMARY KEY, -- see control/kfp/step/step.h
    task INTEGER NOT NULL REFERENCES kfp_tasks ON DELETE CASCADE
) STRICT;

CREATE INDEX kfp_attempts_by_task ON kfp_attempts (task);
