-- The tuning jobs that have not ended. See control/tuning/record.h.
CREATE TABLE tuning_jobs (
    name TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL, -- these four as workload_authorise gave them
    identity INTEGER NOT NULL,
    is_trusted INTEGER NOT NULL,
    parent TEXT NOT NULL,
    metrics TEXT NOT NULL, -- a JSON array of their ids
    stops_early INTEGER NOT NULL,

    due_time INTEGER NOT NULL DEFAULT 0, -- when it must be looked at in any case
    report_time INTEGER, -- of the first report that its stopping rule has not seen
    verdict TEXT NOT NULL DEFAULT '', -- why it starts no more trials
    code INTEGER NOT NULL DEFAULT 0 -- with which it will end, if it has a verdict
) STRICT;

-- The CustomJob of each trial, for as long as the tuning job exists.
CREATE TABLE trial_jobs (
    job_id TEXT PRIMARY KEY,
    job TEXT NOT NULL, -- its whole name
    tuning TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    tuning_id TEXT NOT NULL,
    trial INTEGER NOT NULL, -- from 1
    job_state TEXT, -- as the tuning job last saw it; NULL once the trial has ended
    report_count INTEGER NOT NULL DEFAULT 0,
    stray_metric TEXT NOT NULL DEFAULT '', -- one that it reported and the study lacks

    outcome TEXT NOT NULL DEFAULT '', -- 'finished', 'stopped' or 'failed'
    measurements TEXT -- a JSON array of Google's messages, once it has ended
) STRICT;

CREATE INDEX trial_jobs_by_tuning ON trial_jobs (tuning, trial);
CREATE INDEX trial_jobs_by_tuning_id ON trial_jobs (tuning_id);
CREATE INDEX trial_jobs_live ON trial_jobs (tuning) WHERE job_state IS NOT NULL;

-- What the trials that are under way have reported, in order.
CREATE TABLE trial_reports (
    id INTEGER PRIMARY KEY,
    job_id TEXT NOT NULL REFERENCES trial_jobs ON DELETE CASCADE,
    metric TEXT NOT NULL,
    time INTEGER NOT NULL,
    step INTEGER NOT NULL,
    value TEXT NOT NULL, -- as strtod reads it, so that it may be nan
    UNIQUE (job_id, metric, time, step, value)
) STRICT;

-- The trials whose jobs are no longer as they were last seen.
CREATE VIEW moved_trials AS
    SELECT tuning, trial FROM trial_jobs INDEXED BY trial_jobs_live
    LEFT JOIN resources ON name = job
    LEFT JOIN listings USING (create_time)
    WHERE job_state IS NOT NULL AND state IS NOT job_state;

-- Vizier's studies. A trial's id is never given again, even if it is deleted.
CREATE TABLE studies (
    name TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    last_trial INTEGER NOT NULL
) STRICT;

-- The operations that wait for a chore, in order. See control/tuning/question.h.
CREATE TABLE study_questions (
    id INTEGER PRIMARY KEY,
    study TEXT NOT NULL,
    operation TEXT NOT NULL,
    request TEXT NOT NULL -- a SuggestTrialsRequest or a CheckTrialEarlyStoppingStateRequest
) STRICT;
