-- The wish that an endpoint should serve a version of a model. Rowids are in order of asking.
CREATE TABLE deployments (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    endpoint TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    id TEXT NOT NULL,
    version TEXT NOT NULL,
    project INTEGER NOT NULL REFERENCES projects,
    phase TEXT NOT NULL DEFAULT 'deploying',
    wish_count INTEGER NOT NULL DEFAULT 1,
    fallback TEXT NOT NULL DEFAULT '',
    options TEXT NOT NULL,

    -- {"deployedModel", "generation", "submitter", "identity", "isTrusted"}
    terms TEXT NOT NULL,
    former_terms TEXT, -- to go back to, while a change is under way

    operation TEXT NOT NULL DEFAULT '', -- that ends when the last wish has come true
    pending_split TEXT, -- for when it begins to serve
    failure TEXT, -- {"code", "message"}, for the operation of one that could not begin
    differences TEXT, -- from the environment of training, if that is known
    UNIQUE (endpoint, id)
) STRICT;

-- One row for each endpoint, which moves to the end whenever it is touched. That of a deleted one
-- stays for a while, so that readers learn of it. Times are microseconds since 1970.
CREATE TABLE endpoint_revisions (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    endpoint TEXT NOT NULL UNIQUE,
    delete_time INTEGER
) STRICT;

CREATE INDEX endpoint_revisions_deleted ON endpoint_revisions (delete_time)
    WHERE delete_time IS NOT NULL;

CREATE TABLE endpoint_events (
    endpoint TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    number INTEGER NOT NULL, -- from 1, for each endpoint
    time INTEGER NOT NULL,
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    replicas INTEGER,
    message TEXT NOT NULL,
    PRIMARY KEY (endpoint, number)
) STRICT;

-- What each deployed model was asked in the `span` seconds from `time`. Only busy spans have a row.
CREATE TABLE traffic_spans (
    endpoint TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    span INTEGER NOT NULL,
    time INTEGER NOT NULL,
    model TEXT NOT NULL,
    tally TEXT NOT NULL, -- as control/serving/tally.h has it
    PRIMARY KEY (endpoint, span, time, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE sampled_requests (
    endpoint TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    position INTEGER NOT NULL, -- the bytes that the endpoint's samples have taken, up to this one
    time INTEGER NOT NULL,
    model TEXT NOT NULL,
    status INTEGER NOT NULL,
    microseconds INTEGER NOT NULL,
    missed INTEGER NOT NULL, -- samples before it that came too fast to be kept
    request BLOB NOT NULL,
    response BLOB NOT NULL,
    PRIMARY KEY (endpoint, position)
) STRICT;

CREATE INDEX sampled_requests_by_time ON sampled_requests (time);
