#include "platform/control/pool/record.h"

#include <stdio.h>

#include "platform/control/words.h"
#include "platform/db/resources.h"

static const char *const state_words[] = {
    [POOL_PROVISIONING] = "PROVISIONING", [POOL_RUNNING] = "RUNNING", [POOL_UPDATING] = "UPDATING",
    [POOL_REBOOTING] = "REBOOTING",       [POOL_ERROR] = "ERROR",     [POOL_STOPPING] = "STOPPING",
};

bool pool_record_is_up(const struct pool_record *p)
{
    return p->state == POOL_RUNNING || p->state == POOL_UPDATING || p->state == POOL_REBOOTING;
}

const char *pool_state_name(enum pool_state state)
{
    return state_words[state];
}

bool pool_record_load(struct txn *t, const char *name, struct pool_record *p, struct err *err)
{
    *p = (struct pool_record){0};
    struct cursor c = sql_query(t,
                                "SELECT id, project, submitter, identity, is_trusted, operation, "
                                "boot, options, previous, progress FROM pools WHERE name = ?",
                                sql_text(name));
    if (!cursor_next(&c) || !project_find_by_number(t, cursor_int(&c, 1), &p->project))
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    p->id = cursor_int(&c, 0);
    snprintf(p->name, sizeof p->name, "%s", name);
    snprintf(p->submitter, sizeof p->submitter, "%s", cursor_text(&c, 2));
    p->identity = cursor_int(&c, 3);
    p->is_trusted = cursor_int(&c, 4);
    snprintf(p->operation, sizeof p->operation, "%s", cursor_text(&c, 5));
    p->boot = cursor_int(&c, 6);
    p->options = cursor_new_json(&c, 7);
    p->previous = cursor_new_json(&c, 8);
    snprintf(p->progress, sizeof p->progress, "%s", cursor_text(&c, 9));
    p->resource = resource_get(t, name, err);
    p->state = (enum pool_state)WORD_INDEX(state_words, json_get_string(p->resource, "state"));
    return p->resource != NULL;
}

void pool_record_fini(struct pool_record *p)
{
    json_decref(p->resource);
    json_decref(p->options);
    json_decref(p->previous);
    *p = (struct pool_record){0};
}

bool pool_record_save(struct txn *t, struct pool_record *p, struct err *err)
{
    sql_run(t,
            "UPDATE pools SET submitter = ?, identity = ?, is_trusted = ?, operation = ?, "
            "boot = ?, options = ?, previous = ?, progress = ?, is_up = ?, "
            "revision = revision + 1 WHERE id = ?",
            sql_text(p->submitter), sql_int(p->identity), sql_int(p->is_trusted),
            sql_text(p->operation), sql_int(p->boot), sql_json(p->options), sql_json(p->previous),
            sql_text(p->progress), sql_int(pool_record_is_up(p)), sql_int(p->id));
    json_object_set_new(p->resource, "state", json_string(state_words[p->state]));
    if (p->state != POOL_ERROR && p->state != POOL_STOPPING)
        json_object_del(p->resource, "error");
    return resource_update(t, p->resource, err);
}

bool pool_records_visit(const struct yard *yard, struct cursor names, pool_visitor *visit,
                        void *context, struct err *err)
{
    json_t *all = json_array();
    while (cursor_next(&names))
        json_array_append_new(all, json_string(cursor_text(&names, 0)));
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(all); i++) {
        struct pool_record p;
        ok = pool_record_load(names.txn, json_string_value(json_array_get(all, i)), &p, err) &&
             visit(yard, names.txn, &p, context, err);
        pool_record_fini(&p);
    }
    json_decref(all);
    return ok;
}
