-- A budget's webhook is in `secrets`. Those of earlier versions wait here for the server to seal them.
CREATE TABLE unsealed_webhooks (
    budget INTEGER PRIMARY KEY REFERENCES budgets ON DELETE CASCADE,
    url TEXT NOT NULL,
    secret TEXT NOT NULL
) STRICT;

PRAGMA secure_delete = ON; -- so that what is dropped is overwritten

INSERT INTO unsealed_webhooks SELECT id, webhook, secret FROM budgets WHERE webhook != '';
DROP VIEW coverage;
ALTER TABLE budgets DROP COLUMN webhook;
ALTER TABLE budgets DROP COLUMN secret;

-- Which accounts count towards which budgets. A label holds no quote, so its text can be sought.
CREATE VIEW coverage AS
SELECT b.id AS budget, a.id AS account FROM budgets b JOIN accounts a USING (project)
WHERE b.user IN ('', a.user)
  AND (b.label = '' OR instr(a.labels, '"' || replace(b.label, '=', '":"') || '"'));

ALTER TABLE budgets ADD COLUMN has_webhook INTEGER NOT NULL DEFAULT 0;
UPDATE budgets SET has_webhook = id IN (SELECT budget FROM unsealed_webhooks);
