/* Membership of contexts, and events. */
#include "base/timestamp.h"
#include "platform/control/metadata/nodes.h"

struct ends {
    struct node from, to;
};

static bool find_ends(struct txn *t, const char *from, enum metadata_kind kind, const char *to,
                      struct ends *ends, struct err *err)
{
    if (!node_find(t, from, &ends->from, err) || !node_find(t, to, &ends->to, err))
        return false;
    if (ends->from.kind != kind)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s is not one of the %s", from,
                       node_collection(kind));
    return ends->from.store == ends->to.store ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s and %s are in different metadata stores", from,
                   to);
}

static bool is_at_or_below(struct txn *t, int64_t context, int64_t ancestor)
{
    struct cursor c = sql_query(t,
                                "WITH RECURSIVE above (id) AS (VALUES (?) UNION SELECT context "
                                "FROM above JOIN metadata_members ON member = id) "
                                "SELECT 1 FROM above WHERE id = ?",
                                sql_int(context), sql_int(ancestor));
    return cursor_next(&c);
}

static bool check_child(struct txn *t, const struct ends *ends, const char *parent,
                        const char *child, struct err *err)
{
    if (is_at_or_below(t, ends->from.id, ends->to.id))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "%s cannot be a child of %s, as that would make a cycle", child, parent);
    struct cursor c =
        sql_query(t, "SELECT count(*) FROM metadata_members WHERE member = ? AND context <> ?",
                  sql_int(ends->to.id), sql_int(ends->from.id));
    return !cursor_next(&c) || cursor_int(&c, 0) < METADATA_MAX_PARENTS ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s has %d parents already, which is the limit",
                   child, METADATA_MAX_PARENTS);
}

bool metadata_add_member(struct txn *t, const char *context, const char *member, struct err *err)
{
    struct ends ends;
    if (!find_ends(t, context, METADATA_CONTEXT, member, &ends, err))
        return false;
    bool is_child = ends.to.kind == METADATA_CONTEXT;
    if (is_child && !check_child(t, &ends, context, member, err))
        return false;
    if (sql_run(t, "INSERT OR IGNORE INTO metadata_members VALUES (?, ?, ?)", sql_int(ends.from.id),
                sql_int(ends.to.kind), sql_int(ends.to.id)) &&
        is_child)
        node_amend_parents(t, ends.to.id);
    return true;
}

bool metadata_remove_member(struct txn *t, const char *context, const char *member, struct err *err)
{
    struct ends ends;
    if (!find_ends(t, context, METADATA_CONTEXT, member, &ends, err))
        return false;
    if (sql_run(t, "DELETE FROM metadata_members WHERE context = ? AND kind = ? AND member = ?",
                sql_int(ends.from.id), sql_int(ends.to.kind), sql_int(ends.to.id)) &&
        ends.to.kind == METADATA_CONTEXT)
        node_amend_parents(t, ends.to.id);
    return true;
}

bool metadata_add_event(struct txn *t, const char *execution, enum metadata_role role,
                        const char *artifact, const json_t *labels, struct err *err)
{
    struct ends ends;
    if (!find_ends(t, execution, METADATA_EXECUTION, artifact, &ends, err))
        return false;
    if (ends.to.kind != METADATA_ARTIFACT)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s is not an artifact", artifact);
    sql_run(t, "INSERT OR IGNORE INTO metadata_events VALUES (?, ?, ?, ?, ?)",
            sql_int(ends.from.id), sql_int(role), sql_int(ends.to.id), sql_int(timestamp_now()),
            sql_json(labels));
    return true;
}

json_t *metadata_members(struct txn *t, const char *context, enum metadata_kind kind)
{
    json_t *members = json_array();
    for (struct cursor c = sql_query(t,
                                     "SELECT document FROM metadata_members JOIN resources ON "
                                     "create_time = member WHERE context = ? AND kind = ? "
                                     "ORDER BY member",
                                     sql_int(metadata_id(t, context)), sql_int(kind));
         cursor_next(&c);)
        json_array_append_new(members, cursor_new_json(&c, 0));
    return members;
}
