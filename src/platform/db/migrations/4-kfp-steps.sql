-- Where each pipeline run's steps record themselves. These are names in the metadata store.
CREATE TABLE kfp_run_nodes (
    run TEXT PRIMARY KEY REFERENCES resources (name) ON DELETE CASCADE,
    pipeline_context TEXT NOT NULL,
    run_context TEXT NOT NULL,
    execution TEXT NOT NULL
) STRICT;

-- One attempt at a leaf task. See control/kfp/step/record.h.
CREATE TABLE kfp_steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    key TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    phase TEXT NOT NULL DEFAULT 'preparing',
    state TEXT NOT NULL DEFAULT 'pending',
    has_news INTEGER NOT NULL DEFAULT 0,
    is_cancelled INTEGER NOT NULL DEFAULT 0,
    job TEXT, -- the name of its CustomJob, once it has one
    detail TEXT NOT NULL DEFAULT '{}', -- JSON: fields of a PipelineTaskDetail
    cache TEXT, -- JSON: where a hit came from, or why there was none
    outputs TEXT, -- JSON, once it has succeeded
    plan TEXT, -- JSON with a "version", until it has ended
    UNIQUE (run, key, attempt)
) STRICT;

CREATE INDEX kfp_steps_due ON kfp_steps (phase, id) WHERE phase IN ('preparing', 'collecting');
CREATE INDEX kfp_steps_with_news ON kfp_steps (run, id) WHERE has_news;
CREATE INDEX kfp_steps_by_job ON kfp_steps (job) WHERE job IS NOT NULL;

-- A step follows its job in the job's own transaction, so that waiting steps cost no polling.
CREATE TRIGGER kfp_steps_follow_jobs AFTER UPDATE OF phase ON workloads
WHEN new.phase != old.phase BEGIN
    UPDATE kfp_steps SET state = 'running', has_news = 1
    WHERE job = new.owner AND phase = 'working' AND new.phase = 'active' AND state = 'pending';
    UPDATE kfp_steps SET phase = 'collecting'
    WHERE job = new.owner AND phase = 'working' AND new.phase = 'ended';
END;

-- The step cache. See control/kfp/step/cache.h. A later entry has a higher id.
CREATE TABLE kfp_cache (
    id INTEGER PRIMARY KEY,
    location TEXT NOT NULL, -- projects/NUMBER/locations/REGION
    pipeline TEXT NOT NULL,
    digest TEXT NOT NULL, -- of its recipe
    task TEXT NOT NULL, -- the key of the step that made it
    entry TEXT NOT NULL, -- JSON with a "version"
    UNIQUE (location, pipeline, digest)
) STRICT;

CREATE INDEX kfp_cache_by_task ON kfp_cache (location, pipeline, task, id);
CREATE INDEX image_pins_by_image ON image_pins (image);
