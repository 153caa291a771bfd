-- Replacements of one deployed model by another. Times are microseconds since 1970.
CREATE TABLE rollouts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    endpoint TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    number INTEGER NOT NULL, -- from 1 on each endpoint
    creator TEXT NOT NULL,
    create_time INTEGER NOT NULL,
    old_id TEXT NOT NULL, -- of the deployed models
    new_id TEXT NOT NULL,
    old_version TEXT NOT NULL,
    new_version TEXT NOT NULL,
    plan TEXT NOT NULL, -- JSON, with every setting spelled out

    phase TEXT NOT NULL DEFAULT 'deploying',
    step INTEGER NOT NULL DEFAULT 0, -- from 1 once traffic is shifting
    old_percent INTEGER NOT NULL DEFAULT 0, -- as the rollout last set them
    new_percent INTEGER NOT NULL DEFAULT 0,
    findings TEXT, -- JSON
    outcome TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT '',
    end_time INTEGER NOT NULL DEFAULT 0,
    UNIQUE (endpoint, number)
) STRICT;

CREATE UNIQUE INDEX rollouts_under_way ON rollouts (endpoint) WHERE phase != 'ended';

-- Kept only until both versions have been examined on them.
CREATE TABLE rollout_rows (
    rollout INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    labelled TEXT NOT NULL -- JSON
) STRICT;
