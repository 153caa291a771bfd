/* Reading deployments, and the changes that need no operation. */
#include "platform/control/serving/deployment.h"

#include <stdio.h>

#include "base/text.h"
#include "platform/control/serving/deployed_model.h"
#include "platform/control/serving/serving_options.h"
#include "platform/control/serving/timeline.h"
#include "platform/control/words.h"

static const char *const phase_words[] = {[DEPLOYMENT_DEPLOYING] = "deploying",
                                          [DEPLOYMENT_SERVING] = "serving",
                                          [DEPLOYMENT_DRAINING] = "draining"};

void deployment_fini(struct deployment *d)
{
    json_decref(d->deployed_model);
    json_decref(d->options);
    d->deployed_model = d->options = NULL;
}

json_t *deployment_ids(struct txn *t, const char *endpoint)
{
    json_t *ids = json_array();
    struct cursor c = sql_query(t, "SELECT id FROM deployments WHERE endpoint = ? ORDER BY number",
                                sql_text(endpoint));
    while (cursor_next(&c))
        json_array_append_new(ids, json_string(cursor_text(&c, 0)));
    return ids;
}

static bool refuse_id(struct txn *t, const char *endpoint, const char *id, struct err *err)
{
    err_format(err, ERR_NOT_FOUND, "the endpoint %s has no deployed model \"%s\"",
               path_name(endpoint), text_shown(slice_of(id)).text);
    json_t *ids = deployment_ids(t, endpoint);
    for (size_t i = 0; i < json_array_size(ids); i++)
        err_append(err, "%s%s", i ? ", " : "; it has ", json_string_value(json_array_get(ids, i)));
    json_decref(ids);
    return false;
}

static void read_terms(struct deployment *d, json_t *terms)
{
    d->deployed_model = json_incref(json_object_get(terms, "deployedModel"));
    d->generation = (int)json_get_count(terms, "generation");
    d->identity = json_integer_value(json_object_get(terms, "identity"));
    d->is_trusted = json_is_true(json_object_get(terms, "isTrusted"));
    snprintf(d->submitter, sizeof d->submitter, "%s", json_get_string(terms, "submitter"));
    json_decref(terms);
}

bool deployment_find(struct txn *t, const char *endpoint, const char *id, struct deployment *d,
                     struct err *err)
{
    struct cursor c =
        sql_query(t,
                  "SELECT version, project, phase, wish_count, former_terms IS NOT NULL, fallback, "
                  "options, terms, operation, phase = 'deploying' AND NOT is_checked "
                  "FROM deployments WHERE endpoint = ? AND id = ?",
                  sql_text(endpoint), sql_text(id));
    if (!cursor_next(&c)) {
        *d = (struct deployment){0};
        return refuse_id(t, endpoint, id, err);
    }
    struct deployment found = {
        .phase = (enum deployment_phase)WORD_INDEX(phase_words, cursor_text(&c, 2)),
        .wish_count = (int)cursor_int(&c, 3),
        .is_changing = cursor_int(&c, 4),
        .awaits_check = cursor_int(&c, 9),
        .options = cursor_new_json(&c, 6),
    };
    snprintf(found.endpoint, sizeof found.endpoint, "%s", endpoint);
    snprintf(found.id, sizeof found.id, "%s", id);
    snprintf(found.version, sizeof found.version, "%s", cursor_text(&c, 0));
    snprintf(found.fallback, sizeof found.fallback, "%s", cursor_text(&c, 5));
    snprintf(found.operation, sizeof found.operation, "%s", cursor_text(&c, 8));
    read_terms(&found, cursor_new_json(&c, 7));
    deployed_model_read(&found);
    *d = found; /* only now, as `endpoint` and `id` may be its own */
    return project_find_by_number(t, cursor_int(&c, 1), &d->project) ||
           err_set(err, ERR_INTERNAL, "the project of %s is gone", d->endpoint);
}

const char *deployment_phase_name(enum deployment_phase phase)
{
    return phase_words[phase];
}

static bool change_options(struct txn *t, struct deployment *d, const json_t *changes,
                           struct err *err)
{
    struct serving_options checked;
    if (!serving_options_read(changes, &checked, err))
        return err_wrap(err, "options");
    struct buf names = BUF_WITH_LIMIT(KIB);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)changes, name, value) {
        buf_printf(&names, "%s%s", names.size ? ", " : "", name);
        if (json_is_null(value))
            json_object_del(d->options, name);
        else
            json_object_set(d->options, name, value);
    }
    sql_run(t, "UPDATE deployments SET options = ? WHERE endpoint = ? AND id = ?",
            sql_json(d->options), sql_text(d->endpoint), sql_text(d->id));
    if (names.size && d->phase == DEPLOYMENT_SERVING)
        timeline_add(t, d->endpoint, d->id, EVENT_CHANGED, -1, "Changed the options %s.",
                     buf_string(&names));
    buf_fini(&names);
    endpoint_touch(t, d->endpoint);
    return true;
}

bool deployment_set_options(struct txn *t, const char *endpoint, const char *id,
                            const json_t *changes, struct err *err)
{
    struct deployment d;
    bool ok = deployment_find(t, endpoint, id, &d, err) && change_options(t, &d, changes, err);
    deployment_fini(&d);
    return ok;
}

bool deployment_set_fallback(struct txn *t, const char *endpoint, const char *id,
                             const char *fallback, struct err *err)
{
    endpoint_touch(t, endpoint);
    return sql_run(t, "UPDATE deployments SET fallback = ? WHERE endpoint = ? AND id = ?",
                   sql_text(fallback ? fallback : ""), sql_text(endpoint), sql_text(id)) ||
           refuse_id(t, endpoint, id, err);
}

json_t *deployment_differences(struct txn *t, const struct deployment *d)
{
    struct cursor c =
        sql_query(t, "SELECT differences FROM deployments WHERE endpoint = ? AND id = ?",
                  sql_text(d->endpoint), sql_text(d->id));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}
