-- Money is in millionths of the currency. Days count from 1970, in UTC.

-- It has one row.
CREATE TABLE books (
    currency TEXT NOT NULL, -- of every sum that is stored; '' until there has been a price list
    revision INTEGER NOT NULL -- rises with each change that budgets and pools' tabs depend on
) STRICT;
INSERT INTO books VALUES ('', 0);

-- What usage is charged to: a job, an endpoint or a pool. It outlives them.
CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    project INTEGER NOT NULL REFERENCES projects,
    kind TEXT NOT NULL,
    name TEXT NOT NULL, -- the last part of the resource's
    user TEXT NOT NULL,
    labels TEXT NOT NULL, -- an object, in the order of its keys
    display_name TEXT NOT NULL,
    UNIQUE (project, name, kind, user, labels)
) STRICT;

ALTER TABLE workloads ADD COLUMN account INTEGER NOT NULL DEFAULT 0;

-- Charges that are still running: one for each replica of an attempt, and one for each pool.
CREATE TABLE tabs (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    workload INTEGER NOT NULL, -- 0 for a pool's idle room
    position INTEGER NOT NULL,
    pool TEXT NOT NULL,
    is_spot INTEGER NOT NULL,
    machine_type TEXT NOT NULL,
    millicpus INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL,
    accelerator TEXT NOT NULL,
    accelerator_count INTEGER NOT NULL,
    hourly INTEGER NOT NULL,
    since INTEGER NOT NULL -- all before this time is in `usage`; 0 until the replica has started
) STRICT;

CREATE INDEX tabs_by_workload ON tabs (workload);

CREATE TABLE usage (
    project INTEGER NOT NULL,
    day INTEGER NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    cost INTEGER NOT NULL,
    replica_ms INTEGER NOT NULL,
    cpu_ms INTEGER NOT NULL,
    gib_ms INTEGER NOT NULL,
    accelerator_ms INTEGER NOT NULL,
    PRIMARY KEY (project, day, account)
) STRICT, WITHOUT ROWID;

CREATE INDEX usage_by_account ON usage (account);

CREATE TABLE budgets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    amount INTEGER NOT NULL,
    period TEXT NOT NULL,
    user TEXT NOT NULL, -- these two are '' unless they narrow it
    label TEXT NOT NULL, -- KEY=VALUE
    is_hard INTEGER NOT NULL,
    thresholds TEXT NOT NULL, -- an array of percentages, rising
    webhook TEXT NOT NULL,
    secret TEXT NOT NULL,

    first_day INTEGER NOT NULL, -- of the present period
    end_day INTEGER NOT NULL,
    settled INTEGER NOT NULL, -- what `usage` holds of that period
    is_holding INTEGER NOT NULL,
    UNIQUE (project, name)
) STRICT;

-- Which accounts count towards which budgets.
CREATE VIEW coverage AS
SELECT b.id AS budget, a.id AS account FROM budgets b JOIN accounts a USING (project)
WHERE b.user IN ('', a.user)
  AND (b.label = '' OR EXISTS (SELECT 1 FROM json_each(a.labels) l
                               WHERE l.key || '=' || l.value = b.label));

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    budget INTEGER NOT NULL REFERENCES budgets ON DELETE CASCADE,
    first_day INTEGER NOT NULL,
    end_day INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    percent INTEGER NOT NULL,
    body TEXT NOT NULL, -- as a webhook gets it
    is_logged INTEGER NOT NULL DEFAULT 0,
    delivery TEXT NOT NULL, -- NONE, PENDING, DELIVERED or FAILED
    tries INTEGER NOT NULL DEFAULT 0,
    next_time INTEGER NOT NULL,
    problem TEXT NOT NULL DEFAULT '',
    UNIQUE (budget, first_day, end_day, amount, percent)
) STRICT;

CREATE INDEX alerts_unlogged ON alerts (id) WHERE NOT is_logged;
CREATE INDEX alerts_pending ON alerts (next_time) WHERE delivery = 'PENDING';

CREATE TRIGGER reservation_added AFTER INSERT ON reservations
BEGIN UPDATE books SET revision = revision + 1; END;
CREATE TRIGGER reservation_changed AFTER UPDATE ON reservations
BEGIN UPDATE books SET revision = revision + 1; END;
CREATE TRIGGER reservation_removed AFTER DELETE ON reservations
BEGIN UPDATE books SET revision = revision + 1; END;
