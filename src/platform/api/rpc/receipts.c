#include "platform/api/rpc/receipts.h"

static const char *key_of(const struct call *call)
{
    return *call->caller.job ? exchange_header(call->exchange, "Idempotency-Key") : NULL;
}

json_t *receipt_find(const struct rpc *rpc)
{
    const char *key = key_of(rpc->call);
    if (!key)
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    struct cursor c =
        sql_query(t, "SELECT response FROM receipts WHERE job = ? AND method = ? AND key = ?",
                  sql_text(rpc->call->caller.job), sql_text(rpc->facts.name), sql_text(key));
    json_t *response = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    struct err ignored; /* a change that goes ahead then collides with its own receipt */
    return db_end(t, true, &ignored) ? response : NULL;
}

void receipt_keep(const struct rpc *rpc, struct txn *t, const json_t *response)
{
    const char *key = key_of(rpc->call);
    if (key)
        sql_run(t, "INSERT INTO receipts SELECT name, ?, ?, ? FROM resources WHERE name = ?",
                sql_text(rpc->facts.name), sql_text(key), sql_json(response),
                sql_text(rpc->call->caller.job));
}
