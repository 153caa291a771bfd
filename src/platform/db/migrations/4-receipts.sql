-- The answers to jobs' requests that had an Idempotency-Key. See api/rpc/receipts.h.
CREATE TABLE receipts (
    job TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    method TEXT NOT NULL,
    key TEXT NOT NULL,
    response TEXT NOT NULL, -- JSON, in canonical form
    PRIMARY KEY (job, method, key)
) STRICT;
