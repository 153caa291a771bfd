-- See workload_only_waits in control/workload.h.
ALTER TABLE workloads ADD COLUMN only_waits INTEGER NOT NULL DEFAULT 0;
