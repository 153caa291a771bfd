#include "platform/control/tracking/tracked.h"

#include <math.h>
#include <stdio.h>

#include "base/entropy.h"
#include "base/file.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/db/resources.h"

#define SELECT_TRACKED                                                                             \
    "SELECT r.id, r.kind, r.stage, r.uid, r.name, r.artifact_uri, r.context, r.start_time, "       \
    "r.end_time, r.update_time, r.experiment, e.uid, r.status, r.user, r.job, r.model_type, "      \
    "r.source_run FROM tracked r LEFT JOIN tracked e ON e.id = r.experiment "

int64_t tracked_now_ms(void)
{
    return timestamp_now() / 1000;
}

const char *tracked_noun(enum tracked_kind kind)
{
    return kind == TRACKED_EXPERIMENT ? "experiment" : kind == TRACKED_RUN ? "run" : "logged model";
}

static const char *keep(struct arena *arena, const char *text)
{
    return arena_copy(arena, slice_of(text)).data;
}

static const char *new_uid(struct arena *arena, enum tracked_kind kind)
{
    if (kind == TRACKED_EXPERIMENT)
        return keep(arena, resource_new_id().text);
    const char *prefix = kind == TRACKED_MODEL ? "m-" : "";
    return keep(arena, path_format("%s%.32s", prefix, entropy_text().text).text);
}

static bool is_null(struct cursor *c, int column)
{
    return !*cursor_text(c, column);
}

static bool read_row(const struct tracker *k, struct cursor c, struct tracked *out)
{
    if (!cursor_next(&c))
        return false;
    *out = (struct tracked){
        .id = cursor_int(&c, 0),
        .kind = (enum tracked_kind)cursor_int(&c, 1),
        .stage = (enum tracked_stage)cursor_int(&c, 2),
        .uid = keep(k->arena, cursor_text(&c, 3)),
        .name = keep(k->arena, cursor_text(&c, 4)),
        .artifact_uri = keep(k->arena, cursor_text(&c, 5)),
        .context = keep(k->arena, cursor_text(&c, 6)),
        .start_ms = cursor_int(&c, 7),
        .end_ms = is_null(&c, 8) ? NO_TIME : cursor_int(&c, 8),
        .update_ms = cursor_int(&c, 9),
        .experiment = cursor_int(&c, 10),
        .experiment_uid = keep(k->arena, cursor_text(&c, 11)),
        .status = keep(k->arena, cursor_text(&c, 12)),
        .user = keep(k->arena, cursor_text(&c, 13)),
        .job = keep(k->arena, cursor_text(&c, 14)),
        .model_type = keep(k->arena, cursor_text(&c, 15)),
        .source_run = keep(k->arena, cursor_text(&c, 16)),
    };
    return true;
}

bool tracked_get(const struct tracker *k, enum tracked_kind kind, const char *uid,
                 struct tracked *out, struct err *err)
{
    struct cursor c =
        sql_query(k->txn, SELECT_TRACKED "WHERE r.project = ? AND r.uid = ? AND r.kind = ?",
                  sql_int(k->project), sql_text(uid), sql_int(kind));
    return read_row(k, c, out) ||
           err_set(err, ERR_NOT_FOUND, "the project has no %s with the id \"%s\"",
                   tracked_noun(kind), text_shown(slice_of(uid)).text);
}

bool tracked_get_active(const struct tracker *k, enum tracked_kind kind, const char *uid,
                        struct tracked *out, struct err *err)
{
    return tracked_get(k, kind, uid, out, err) &&
           (out->stage == TRACKED_ACTIVE ||
            err_set(err, ERR_FAILED_PRECONDITION,
                    "the %s %s must be in the 'active' state, but has been deleted",
                    tracked_noun(kind), uid));
}

bool tracked_load(const struct tracker *k, int64_t id, struct tracked *out)
{
    return read_row(k, sql_query(k->txn, SELECT_TRACKED "WHERE r.id = ?", sql_int(id)), out);
}

bool tracked_find_context(const struct tracker *k, const char *context, struct tracked *out)
{
    struct cursor c = sql_query(k->txn, SELECT_TRACKED "WHERE r.context = ? AND r.project = ?",
                                sql_text(context), sql_int(k->project));
    return read_row(k, c, out);
}

/* Google's clients can give two the same name. The first keeps it. */
bool tracked_find_experiment(const struct tracker *k, const char *name, struct tracked *out)
{
    struct cursor c = sql_query(k->txn,
                                SELECT_TRACKED "WHERE r.project = ? AND r.experiment IS NULL "
                                               "AND r.name = ? ORDER BY r.id LIMIT 1",
                                sql_int(k->project), sql_text(name));
    return read_row(k, c, out);
}

void tracked_place(const struct tracker *k, struct tracked *item, const struct tracked *experiment)
{
    item->experiment = experiment->id;
    item->experiment_uid = experiment->uid;
    if (item->id)
        return;
    struct slice root = slice_of(experiment->artifact_uri);
    slice_take_suffix(&root, SLICE("/"));
    item->uid = new_uid(k->arena, item->kind);
    if (!item->name || !*item->name)
        item->name =
            keep(k->arena,
                 path_format(item->kind == TRACKED_RUN ? "run-%.8s" : "%.10s", item->uid).text);
    item->artifact_uri =
        keep(k->arena, path_format("%.*s/%s%s/artifacts", (int)root.size, root.data,
                                   item->kind == TRACKED_MODEL ? "models/" : "", item->uid)
                           .text);
}

static struct sql_value text_or_null(const char *text)
{
    return sql_text(text && *text ? text : NULL);
}

void tracked_save(const struct tracker *k, struct tracked *item)
{
    const struct sql_value null = {SQL_NULL};
    if (!item->uid)
        item->uid = new_uid(k->arena, item->kind);
    if (!item->artifact_uri || !*item->artifact_uri)
        item->artifact_uri = keep(k->arena, path_format(PROXIED_ARTIFACTS "%s", item->uid).text);
    item->update_ms = tracked_now_ms();
    sql_run(k->txn,
            "INSERT INTO tracked (id, project, kind, uid, artifact_uri, start_time, user, "
            "model_type, source_run, stage, name, context, end_time, update_time, experiment, "
            "status, job) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?10, ?11, ?12, ?13, ?14, ?15, ?16, "
            "?17) ON CONFLICT (id) DO UPDATE SET stage = ?10, name = ?11, context = ?12, "
            "end_time = ?13, update_time = ?14, experiment = ?15, status = ?16, job = ?17",
            item->id ? sql_int(item->id) : null, sql_int(k->project), sql_int(item->kind),
            sql_text(item->uid), sql_text(item->artifact_uri), sql_int(item->start_ms),
            text_or_null(item->user), text_or_null(item->model_type),
            text_or_null(item->source_run), sql_int(item->stage), sql_text(item->name),
            text_or_null(item->context), item->end_ms == NO_TIME ? null : sql_int(item->end_ms),
            sql_int(item->update_ms), item->experiment ? sql_int(item->experiment) : null,
            text_or_null(item->status), text_or_null(item->job));
    if (!item->id)
        item->id = sql_last_id(k->txn);
}

void tracked_set_stage(const struct tracker *k, struct tracked *item, enum tracked_stage stage)
{
    bool restores = stage == TRACKED_ACTIVE;
    item->stage = stage;
    tracked_save(k, item);
    sql_run(
        k->txn, "UPDATE tracked SET stage = ? WHERE project = ? AND experiment = ? AND stage = ?",
        sql_int(restores ? TRACKED_ACTIVE : TRACKED_DELETED_WITH_EXPERIMENT), sql_int(k->project),
        sql_int(item->id), sql_int(restores ? TRACKED_DELETED_WITH_EXPERIMENT : TRACKED_ACTIVE));
}

void tracked_put_text(struct txn *t, int64_t id, enum value_kind kind, const char *key,
                      struct slice text)
{
    sql_run(t, "REPLACE INTO tracked_values (owner, kind, key, text) VALUES (?, ?, ?, ?)",
            sql_int(id), sql_int(kind), sql_text(key), sql_slice(text));
}

const char *tracked_get_text(const struct tracker *k, int64_t id, enum value_kind kind,
                             const char *key)
{
    struct cursor c = sql_query(
        k->txn, "SELECT text FROM tracked_values WHERE owner = ? AND kind = ? AND key = ?",
        sql_int(id), sql_int(kind), sql_text(key));
    return cursor_next(&c) ? keep(k->arena, cursor_text(&c, 0)) : NULL;
}

bool tracked_put_param(const struct tracker *k, const struct tracked *item, const char *key,
                       const char *value, struct err *err)
{
    const char *old = tracked_get_text(k, item->id, VALUE_PARAM, key);
    if (!old)
        tracked_put_text(k->txn, item->id, VALUE_PARAM, key, slice_of(value));
    return !old || strcmp(old, value) == 0 ||
           err_set(
               err, ERR_INVALID_ARGUMENT,
               "Changing param values is not allowed: \"%s\" is \"%s\" in the %s %s, and cannot "
               "become \"%s\"",
               text_shown(slice_of(key)).text, text_shown(slice_of(old)).text,
               tracked_noun(item->kind), item->uid, text_shown(slice_of(value)).text);
}

bool tracked_remove(struct txn *t, int64_t id, enum value_kind kind, const char *key)
{
    return sql_run(t, "DELETE FROM tracked_values WHERE owner = ? AND kind = ? AND key = ?",
                   sql_int(id), sql_int(kind), sql_text(key));
}

void tracked_put_metric(struct txn *t, int64_t id, const struct measurement *m)
{
    sql_run(t,
            "REPLACE INTO tracked_values (owner, kind, key, number, step, time) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            sql_int(id), sql_int(VALUE_METRIC), sql_text(m->key), tracked_number(m->value),
            sql_int(m->step), sql_int(m->time_ms));
}

void tracked_get_metric(struct txn *t, int64_t id, struct measurement *m)
{
    struct cursor c = sql_query(
        t, "SELECT number, step, time FROM tracked_values WHERE owner = ? AND kind = ? AND key = ?",
        sql_int(id), sql_int(VALUE_METRIC), sql_text(m->key));
    if (cursor_next(&c))
        *m = (struct measurement){m->key, tracked_read_number(&c, 0), cursor_int(&c, 1),
                                  cursor_int(&c, 2)};
}

struct cursor tracked_values(struct txn *t, int64_t id)
{
    return sql_query(t,
                     "SELECT kind, key, text, number, step, time FROM tracked_values "
                     "WHERE owner = ? ORDER BY kind, key",
                     sql_int(id));
}

struct measurement tracked_read_metric(struct cursor *values)
{
    return (struct measurement){cursor_text(values, 1), tracked_read_number(values, 3),
                                cursor_int(values, 4), cursor_int(values, 5)};
}

/* The bits of a double that is not negative already rise with it. */
struct sql_value tracked_number(double value)
{
    double magnitude = fabs(value);
    int64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return isnan(value) ? (struct sql_value){SQL_NULL} : sql_int(value < 0 ? -bits : bits);
}

double tracked_read_number(struct cursor *c, int column)
{
    int64_t stored = cursor_int(c, column), bits = llabs(stored);
    double magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return !stored && is_null(c, column) ? NAN : stored < 0 ? -magnitude : magnitude;
}

json_t *param_to_text(const json_t *value)
{
    if (json_is_string(value))
        return json_copy((json_t *)value);
    for (int digits = 15; json_is_real(value); digits++) {
        char number[32];
        snprintf(number, sizeof number, "%.*g", digits, json_real_value(value));
        if (strtod(number, NULL) == json_real_value(value))
            return json_string(number);
    }
    char *dumped = json_dumps(value, JSON_ENCODE_ANY);
    json_t *text = json_string(dumped);
    free(dumped);
    return text;
}
