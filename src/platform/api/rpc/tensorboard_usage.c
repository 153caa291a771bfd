#include "platform/api/rpc/tensorboard_usage.h"

#include <inttypes.h>

#include "base/log.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/tensorboards.h"
#include "platform/db/series.h"

#define TODAY "strftime('%Y%m%d')"

void tensorboard_note_view(struct call *call, const struct name *name)
{
    const char *id = name->below + strlen("tensorboards/");
    const char *tensorboard = call_format(
        call, "%s/tensorboards/%.*s", name_of_location(call, name).text, (int)strcspn(id, "/"), id);
    struct err err;
    struct txn *t = db_begin_read(call->platform->db);
    struct cursor c = sql_query(
        t,
        "SELECT 1 FROM tensorboard_views WHERE tensorboard = ? AND day = " TODAY " AND viewer = ?",
        sql_text(tensorboard), sql_text(call->caller.name));
    if (db_end(t, cursor_next(&c), &err))
        return;
    t = db_begin_write(call->platform->db);
    sql_run(t,
            "INSERT OR IGNORE INTO tensorboard_views SELECT name, " TODAY ", ? "
            "FROM resources WHERE name = ?",
            sql_text(call->caller.name), sql_text(tensorboard));
    if (!db_end(t, true, &err) && err.code != ERR_RESOURCE_EXHAUSTED)
        log_warning("cannot note a view of %s: %s", tensorboard, err.message);
}

static json_t *report(struct rpc *rpc, json_t *(*measure)(struct txn *t, const char *name),
                      struct err *err)
{
    struct name name;
    if (!name_allow(rpc, rpc_string(rpc, "tensorboard"), TENSORBOARD_PATTERN, ONE_REGION, &name,
                    err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *tensorboard = name_fetch(rpc->call, t, &name, err);
    json_t *answer = tensorboard ? measure(t, name.text) : NULL;
    json_decref(tensorboard);
    return own_end_read(t, answer, err);
}

static json_t *measure_usage(struct txn *t, const char *name)
{
    json_t *months = json_object();
    struct cursor c = sql_query(t,
                                "SELECT substr(day, 1, 6), viewer, count(*) FROM tensorboard_views "
                                "WHERE tensorboard = ? GROUP BY 1, 2 ORDER BY 1, 2",
                                sql_text(name));
    while (cursor_next(&c)) {
        const char *month = cursor_text(&c, 0);
        if (!json_object_get(months, month))
            json_object_set_new(months, month, json_pack("{s[]}", "userUsageData"));
        json_array_append_new(
            json_object_get(json_object_get(months, month), "userUsageData"),
            json_pack("{ss ss}", "username", cursor_text(&c, 1), "viewCount", cursor_text(&c, 2)));
    }
    return json_object_size(months) ? json_pack("{so}", "monthlyUsageData", months) : months;
}

static json_t *measure_size(struct txn *t, const char *name)
{
    struct cursor c = sql_query(t,
                                "SELECT sum(length(value)) FROM series s JOIN tensorboard_values "
                                "ON series = s.id WHERE owner > ?1 || '/' AND owner < ?1 || '0'",
                                sql_text(name));
    int64_t bytes = (cursor_next(&c) ? cursor_int(&c, 0) : 0) + series_bytes_below(t, name);
    return json_pack("{so*}", "storageSizeByte", bytes ? json_sprintf("%" PRId64, bytes) : NULL);
}

json_t *tensorboard_read_usage(struct rpc *rpc, struct err *err)
{
    return report(rpc, measure_usage, err);
}

json_t *tensorboard_read_size(struct rpc *rpc, struct err *err)
{
    return report(rpc, measure_size, err);
}
