-- The training pipelines that have not ended. See control/training/progress.h.
CREATE TABLE training_pipelines (
    name TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL, -- these four as workload_authorise gave them
    identity INTEGER NOT NULL,
    is_trusted INTEGER NOT NULL,
    parent TEXT NOT NULL,
    plan TEXT NOT NULL, -- JSON with a "version"; see control/training/plan.h

    jobs_begun INTEGER NOT NULL DEFAULT 0,
    job TEXT NOT NULL DEFAULT '', -- the one under way; '' once all have succeeded
    job_state TEXT NOT NULL DEFAULT '', -- as the pipeline last saw it
    is_cancelled INTEGER NOT NULL DEFAULT 0
) STRICT;
