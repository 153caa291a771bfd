-- While an attempt waits for a cluster to give it nodes: since when, and why. Otherwise 0 and ''.
ALTER TABLE attempts ADD COLUMN wait_time INTEGER NOT NULL DEFAULT 0;
ALTER TABLE attempts ADD COLUMN wait_reason TEXT NOT NULL DEFAULT '';
