#include "platform/control/metadata/subgraph.h"

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/metadata/nodes.h"
#include "platform/control/metadata/query.h"
#include "platform/db/filter_sql.h"

struct walk {
    struct txn *txn;
    const struct filter *filter;
    struct visit {
        int64_t id, hops;
        enum metadata_kind kind;
    } visits[2 * SUBGRAPH_MAX_COUNT];
    size_t count, counts[METADATA_EXECUTION + 1];
};

static bool too_many(const char *what, struct err *err)
{
    return err_set(err, ERR_FAILED_PRECONDITION,
                   "the subgraph has more than %d %s; ask for a part of it", SUBGRAPH_MAX_COUNT,
                   what);
}

static bool visit(struct walk *w, struct visit node, struct err *err)
{
    for (size_t i = 0; i < w->count; i++)
        if (w->visits[i].id == node.id)
            return true;
    if (w->counts[node.kind]++ == SUBGRAPH_MAX_COUNT)
        return too_many(node_collection(node.kind), err);
    w->visits[w->count++] = node;
    return true;
}

static bool visit_all(struct walk *w, struct cursor c, enum metadata_kind kind, int64_t hops,
                      struct err *err)
{
    while (cursor_next(&c))
        if (!visit(w, (struct visit){cursor_int(&c, 0), hops, kind}, err))
            return false;
    return true;
}

static bool visit_neighbours(struct walk *w, struct visit from, struct err *err)
{
    if (from.kind == METADATA_ARTIFACT)
        return visit_all(w,
                         sql_query(w->txn,
                                   "SELECT execution FROM metadata_events WHERE artifact = ?",
                                   sql_int(from.id)),
                         METADATA_EXECUTION, from.hops + 1, err);
    struct statement s = {0};
    statement_add(&s,
                  "SELECT create_time FROM (SELECT artifact AS create_time FROM metadata_events "
                  "WHERE execution = ?) CROSS JOIN listings l USING (create_time) WHERE true",
                  sql_int(from.id));
    filter_add_sql(&s, w->filter);
    return visit_all(w, statement_start(w->txn, &s), METADATA_ARTIFACT, from.hops + 1, err);
}

static void append(json_t *graph, const char *key, json_t *item)
{
    if (!json_object_get(graph, key))
        json_object_set_new(graph, key, json_array());
    json_array_append_new(json_object_get(graph, key), item);
}

static bool add_events(struct txn *t, const json_t *ids, json_t *graph, struct err *err)
{
    struct cursor c = sql_query(
        t,
        "SELECT (SELECT name FROM resources WHERE create_time = artifact), "
        "(SELECT name FROM resources WHERE create_time = execution), is_output, time, labels "
        "FROM json_each(?1) CROSS JOIN metadata_events ON execution = value "
        "WHERE +artifact IN (SELECT value FROM json_each(?1)) ORDER BY time",
        sql_json(ids));
    for (size_t count = 0; cursor_next(&c); count++) {
        if (count == SUBGRAPH_MAX_COUNT)
            return too_many("events", err);
        append(graph, "events",
               json_pack("{ss ss ss ss so*}", "artifact", cursor_text(&c, 0), "execution",
                         cursor_text(&c, 1), "type", cursor_int(&c, 2) ? "OUTPUT" : "INPUT",
                         "eventTime", timestamp_format(cursor_int(&c, 3)).text, "labels",
                         cursor_new_json(&c, 4)));
    }
    return true;
}

static struct walk *walk_new(struct txn *t)
{
    struct walk *w = NEW(struct walk);
    w->txn = t;
    return w;
}

/* Frees the walk, and returns what it visited if `ok`. */
static json_t *walk_finish(struct walk *w, bool ok, struct err *err)
{
    json_t *graph = json_object(), *ids = json_array();
    for (const struct visit *v = w->visits; ok && v < w->visits + w->count; v++) {
        append(graph, node_collection(v->kind), node_get(w->txn, v->id));
        json_array_append_new(ids, json_integer(v->id));
    }
    ok = ok && add_events(w->txn, ids, graph, err);
    json_decref(ids);
    free(w);
    if (ok)
        return graph;
    json_decref(graph);
    return NULL;
}

json_t *subgraph_of_context(struct txn *t, const char *context, struct err *err)
{
    static const enum metadata_kind kinds[] = {METADATA_ARTIFACT, METADATA_EXECUTION};
    struct walk *w = walk_new(t);
    struct node node;
    bool ok = node_find(t, context, &node, err);
    for (size_t i = 0; ok && i < COUNT_OF(kinds); i++)
        ok = visit_all(
            w,
            sql_query(t, "SELECT member FROM metadata_members WHERE context = ? AND kind = ?",
                      sql_int(node.id), sql_int(kinds[i])),
            kinds[i], 0, err);
    return walk_finish(w, ok, err);
}

static json_t *around(struct txn *t, const char *name, int64_t max_hops,
                      const struct filter *filter, struct err *err)
{
    struct walk *w = walk_new(t);
    w->filter = filter;
    struct node node;
    bool ok =
        node_find(t, name, &node, err) && visit(w, (struct visit){node.id, 0, node.kind}, err);
    for (size_t i = 0; ok && i < w->count && (!max_hops || w->visits[i].hops < max_hops); i++)
        ok = visit_neighbours(w, w->visits[i], err);
    return walk_finish(w, ok, err);
}

json_t *subgraph_of_execution(struct txn *t, const char *execution, struct err *err)
{
    return around(t, execution, 1, NULL, err);
}

json_t *subgraph_of_artifact(struct txn *t, const char *artifact, int64_t max_hops,
                             const char *filter, struct err *err)
{
    struct arena arena = {0};
    struct filter *bound;
    json_t *graph = query_parse(t, &arena, METADATA_ARTIFACT, filter, &bound, err)
                        ? around(t, artifact, max_hops, bound, err)
                        : NULL;
    arena_fini(&arena);
    return graph;
}
