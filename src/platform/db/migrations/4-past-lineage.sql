-- What was made before lineage was recorded, and has yet to be looked at. See
-- control/lineage/backlog.c.
CREATE TABLE lineage_backlog (
    id INTEGER PRIMARY KEY REFERENCES resources ON DELETE CASCADE
) STRICT;

INSERT INTO lineage_backlog
SELECT create_time FROM listings JOIN collections ON id = collection
WHERE path GLOB '*/-/datasets' OR path GLOB '*/-/customJobs' OR path GLOB '*/-/batchPredictionJobs'
    OR path GLOB '*/-/models/*/versions';

CREATE TABLE lineage_deployment_backlog (
    id INTEGER PRIMARY KEY REFERENCES deployments ON DELETE CASCADE
) STRICT;

INSERT INTO lineage_deployment_backlog SELECT number FROM deployments WHERE phase = 'serving';
