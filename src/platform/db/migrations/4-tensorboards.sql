-- What a time series of tensors or of blobs holds at each step. Its steps and times are in `series`.
CREATE TABLE tensorboard_values (
    series INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
    step INTEGER NOT NULL,
    value TEXT NOT NULL, -- a TensorboardTensor or a TensorboardBlobSequence
    PRIMARY KEY (series, step)
) STRICT;

-- The days on which someone has read a Tensorboard's data, such as 20240131 in UTC.
CREATE TABLE tensorboard_views (
    tensorboard TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    day TEXT NOT NULL,
    viewer TEXT NOT NULL,
    PRIMARY KEY (tensorboard, day, viewer)
) STRICT, WITHOUT ROWID;
