-- Experiments, runs and logged models, as control/tracking/tracked.h describes them. Times are
-- milliseconds since 1970.
CREATE TABLE tracked (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL REFERENCES projects,
    kind INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    uid TEXT NOT NULL,
    experiment INTEGER REFERENCES tracked ON DELETE CASCADE,
    name TEXT NOT NULL,
    status TEXT,
    start_time INTEGER NOT NULL,
    end_time INTEGER,
    update_time INTEGER NOT NULL,
    user TEXT,
    job TEXT,
    model_type TEXT,
    source_run TEXT,
    artifact_uri TEXT NOT NULL,
    context TEXT UNIQUE REFERENCES resources (name) ON DELETE CASCADE,
    tensorboard_run TEXT,
    UNIQUE (project, uid)
) STRICT;

CREATE INDEX tracked_by_experiment ON tracked (experiment, project, kind, start_time, id, stage);
CREATE INDEX tracked_open_by_job ON tracked (job) WHERE status = 'RUNNING';
CREATE INDEX tracked_by_tensorboard_run ON tracked (tensorboard_run);

-- Parameters and tags have a text. A metric has its latest number, in the form of tracked_number.
CREATE TABLE tracked_values (
    owner INTEGER NOT NULL REFERENCES tracked ON DELETE CASCADE,
    kind INTEGER NOT NULL,
    key TEXT NOT NULL,
    number INTEGER,
    step INTEGER,
    time INTEGER,
    text TEXT,
    PRIMARY KEY (owner, kind, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE tracked_datasets (
    run INTEGER NOT NULL REFERENCES tracked ON DELETE CASCADE,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    context TEXT,
    input TEXT NOT NULL -- MLflow's DatasetInput
) STRICT;

CREATE UNIQUE INDEX tracked_datasets_by_run
    ON tracked_datasets (run, name, digest, coalesce(context, ''));

-- The logged models that a run read or wrote, by their uids.
CREATE TABLE tracked_links (
    run INTEGER NOT NULL REFERENCES tracked ON DELETE CASCADE,
    is_output INTEGER NOT NULL,
    model TEXT NOT NULL,
    step INTEGER NOT NULL,
    UNIQUE (run, is_output, model)
) STRICT;

CREATE TABLE tracked_model_metrics (
    model INTEGER NOT NULL REFERENCES tracked ON DELETE CASCADE,
    key TEXT NOT NULL,
    step INTEGER NOT NULL,
    time INTEGER NOT NULL,
    run TEXT NOT NULL,
    dataset_name TEXT NOT NULL,
    dataset_digest TEXT NOT NULL,
    number INTEGER,
    UNIQUE (model, key, step, time, run, dataset_name, dataset_digest)
) STRICT;

-- The contexts whose rows are out of date. Triggers fill it, so that no writer can forget to.
CREATE TABLE tracked_stale (
    project INTEGER NOT NULL,
    node INTEGER NOT NULL,
    PRIMARY KEY (project, node)
) STRICT, WITHOUT ROWID;

CREATE VIEW tracked_contexts AS
    SELECT CAST(substr(name, length('projects/') + 1) AS INTEGER) AS project, id AS node
    FROM metadata_nodes JOIN resources ON create_time = id
    WHERE kind = 1
      AND schema_title IN ('system.Experiment', 'system.ExperimentRun', 'system.PipelineRun');

CREATE TRIGGER tracked_context_made AFTER INSERT ON metadata_nodes WHEN new.kind = 1 BEGIN
    INSERT INTO tracked_stale SELECT * FROM tracked_contexts WHERE node = new.id
        ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER tracked_member_added AFTER INSERT ON metadata_members WHEN new.kind != 1 BEGIN
    INSERT INTO tracked_stale SELECT * FROM tracked_contexts WHERE node = new.context
        ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER tracked_node_changed AFTER UPDATE ON resources
WHEN instr(new.name, '/metadataStores/') BEGIN
    INSERT INTO tracked_stale SELECT * FROM tracked_contexts WHERE node = new.create_time
        ON CONFLICT DO NOTHING;
    INSERT INTO tracked_stale SELECT * FROM tracked_contexts WHERE node IN
        (SELECT context FROM metadata_members WHERE member = new.create_time AND kind != 1)
        ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER tracked_series_grew AFTER UPDATE ON series
WHEN instr(new.owner, '/timeSeries/') BEGIN
    INSERT INTO tracked_stale
        SELECT project, create_time FROM tracked JOIN resources ON resources.name = context
        WHERE tensorboard_run = substr(new.owner, 1, instr(new.owner, '/timeSeries/') - 1)
        ON CONFLICT DO NOTHING;
END;
