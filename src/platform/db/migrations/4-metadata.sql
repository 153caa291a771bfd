-- The graph over a metadata store's artifacts, contexts and executions, which are resources. A
-- node's id is its key in that table, and a kind is an `enum metadata_kind`.

-- Derived from the documents. An artifact's subject is what it stands for, in one spelling: a
-- gs:// URI, or the name of a model version, an endpoint or a dataset. It is NULL for the rest.
CREATE TABLE metadata_nodes (
    id INTEGER PRIMARY KEY REFERENCES resources ON DELETE CASCADE,
    store INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    schema_title TEXT NOT NULL,
    uri TEXT NOT NULL,
    subject TEXT
) STRICT;

CREATE INDEX metadata_nodes_by_schema ON metadata_nodes (store, kind, schema_title);
CREATE INDEX metadata_nodes_by_uri ON metadata_nodes (store, kind, uri) WHERE uri <> '';
CREATE INDEX metadata_nodes_by_subject ON metadata_nodes (subject, store) WHERE subject IS NOT NULL;

-- A context's artifacts, executions and child contexts.
CREATE TABLE metadata_members (
    context INTEGER NOT NULL REFERENCES metadata_nodes ON DELETE CASCADE,
    kind INTEGER NOT NULL,
    member INTEGER NOT NULL REFERENCES metadata_nodes ON DELETE CASCADE,
    PRIMARY KEY (context, kind, member)
) STRICT, WITHOUT ROWID;

CREATE INDEX metadata_members_by_member ON metadata_members (member);

CREATE TABLE metadata_events (
    execution INTEGER NOT NULL REFERENCES metadata_nodes ON DELETE CASCADE,
    is_output INTEGER NOT NULL,
    artifact INTEGER NOT NULL REFERENCES metadata_nodes ON DELETE CASCADE,
    time INTEGER NOT NULL,
    labels TEXT,
    PRIMARY KEY (execution, is_output, artifact)
) STRICT, WITHOUT ROWID;

CREATE INDEX metadata_events_by_artifact ON metadata_events (artifact, is_output);

-- The numbers, truths and short strings at the top of each node's "metadata", for filters.
CREATE TABLE metadata_properties (
    node INTEGER NOT NULL REFERENCES metadata_nodes ON DELETE CASCADE,
    key TEXT NOT NULL,
    value ANY NOT NULL,
    store INTEGER NOT NULL,
    PRIMARY KEY (node, key)
) STRICT, WITHOUT ROWID;

CREATE INDEX metadata_properties_by_value ON metadata_properties (store, key, value);

-- Users' own schemas. `shape` is the YAML as JSON.
CREATE TABLE metadata_schemas (
    id INTEGER PRIMARY KEY REFERENCES resources ON DELETE CASCADE,
    store INTEGER NOT NULL,
    title TEXT NOT NULL,
    version TEXT NOT NULL,
    kind INTEGER,
    shape TEXT NOT NULL,
    UNIQUE (store, title, version)
) STRICT;
