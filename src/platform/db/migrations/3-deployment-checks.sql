-- Whether the version's files have been compared with their checksums, which comes before a replica.
ALTER TABLE deployments ADD COLUMN is_checked INTEGER NOT NULL DEFAULT 0;
