-- The digest that an image's name stood for when a job, or a deployed model, first pulled it.
CREATE TABLE image_pins (
    log TEXT NOT NULL, -- the job_id of its lines
    image TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (log, image)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER image_pins_go_with_job AFTER DELETE ON workloads BEGIN
    DELETE FROM image_pins WHERE log = old.job_id;
END;

CREATE TRIGGER image_pins_go_with_deployment AFTER DELETE ON deployments BEGIN
    DELETE FROM image_pins WHERE log = old.endpoint || '/deployedModels/' || old.id;
END;
