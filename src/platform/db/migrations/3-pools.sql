-- What is kept beside each PersistentResource. Its room is in `reservations`.
CREATE TABLE pools (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE REFERENCES resources (name) ON DELETE CASCADE,
    project INTEGER NOT NULL REFERENCES projects,
    submitter TEXT NOT NULL DEFAULT '', -- these three say for whom its images are pulled
    identity INTEGER NOT NULL DEFAULT 0,
    is_trusted INTEGER NOT NULL DEFAULT 0,
    options TEXT NOT NULL DEFAULT '{}',
    boot INTEGER NOT NULL DEFAULT 1, -- it rises with each reboot
    revision INTEGER NOT NULL DEFAULT 0, -- and this with each change, to its images too
    is_up INTEGER NOT NULL DEFAULT 0, -- it keeps things warm

    operation TEXT NOT NULL DEFAULT '', -- the one under way
    progress TEXT NOT NULL DEFAULT '', -- why that waits
    previous TEXT, -- its resourcePools, from before that update

    has_data INTEGER NOT NULL DEFAULT 0, -- its options name some
    data TEXT, -- what the last pass over that found
    data_due_time INTEGER NOT NULL DEFAULT 0
) STRICT;

-- How many machines of each shape a job takes in its pool.
CREATE TABLE pool_seats (
    workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,
    shape TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (workload, shape)
) STRICT, WITHOUT ROWID;

-- The images that a pool keeps ready.
CREATE TABLE pool_images (
    pool INTEGER NOT NULL REFERENCES pools ON DELETE CASCADE,
    image TEXT NOT NULL,
    is_named INTEGER NOT NULL, -- by its options, and not only by its jobs
    use_time INTEGER NOT NULL DEFAULT 0,
    puller INTEGER NOT NULL DEFAULT 0, -- the workload that is pulling it
    pull_time INTEGER NOT NULL DEFAULT 0, -- when the last one ended
    failure TEXT NOT NULL DEFAULT '', -- of that one
    due_time INTEGER NOT NULL DEFAULT 0, -- of the next
    warmth TEXT, -- what the executor last said of its environment and standbys
    PRIMARY KEY (pool, image)
) STRICT, WITHOUT ROWID;
