ALTER TABLE workloads ADD COLUMN is_service INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN is_anonymous INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN is_muted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE workloads ADD COLUMN shared_log TEXT; -- its lines' job_id, if that is not its own

CREATE INDEX workloads_waiting_services ON workloads (id) WHERE phase = 'waiting' AND is_service;

-- The replicas of deployed models, until they have ended.
CREATE TABLE serving_replicas (
    workload INTEGER PRIMARY KEY REFERENCES workloads ON DELETE CASCADE,
    endpoint TEXT NOT NULL,
    model TEXT NOT NULL,
    generation INTEGER NOT NULL,
    create_time INTEGER NOT NULL,
    ready_time INTEGER NOT NULL DEFAULT 0,
    leave_time INTEGER NOT NULL DEFAULT 0 -- from when it gets no new requests
) STRICT;

CREATE INDEX serving_replicas_by_model ON serving_replicas (endpoint, model);

-- The logs of deployed models, present and past. `name` is the job_id of their lines.
CREATE TABLE model_logs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    endpoint TEXT NOT NULL,
    location TEXT NOT NULL,
    endpoint_id TEXT NOT NULL,
    model TEXT NOT NULL
) STRICT;

CREATE INDEX model_logs_by_endpoint ON model_logs (endpoint);
