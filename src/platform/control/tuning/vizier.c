#include "platform/control/tuning/vizier.h"

#include "base/timestamp.h"
#include "platform/control/tuning/advice.h"
#include "platform/db/resources.h"

#define MOST_CURVES 200

/* '0' is the character after the slash. */
#define OF_STUDY "FROM resources WHERE name > ?1 || '/trials/' AND name < ?1 || '/trials0' "

int64_t vizier_last_trial(struct txn *t, const char *study)
{
    struct cursor c =
        sql_query(t, "SELECT last_trial FROM studies WHERE name = ?", sql_text(study));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

bool vizier_study_load(struct txn *t, const char *name, struct vizier_study *s, struct err *err)
{
    const char *id = strstr(name, "/studies/") + strlen("/studies/");
    size_t size = (size_t)(id - name) + strcspn(id, "/");
    *s = (struct vizier_study){resource_get(t, path_format("%.*s", (int)size, name).text, err)};
    if (!s->resource || !study_init(&s->spec, s->resource, err))
        return false;
    s->name = json_get_string(s->resource, "name");
    s->last_trial = vizier_last_trial(t, s->name);
    s->spec.search.seed = advice_seed(s->resource);
    return true;
}

void vizier_study_fini(struct vizier_study *s)
{
    study_fini(&s->spec);
    json_decref(s->resource);
}

static json_t *collect(struct cursor c)
{
    json_t *all = json_array();
    while (cursor_next(&c))
        json_array_append_new(all, cursor_new_json(&c, 0));
    return all;
}

json_t *vizier_trials(struct txn *t, const struct vizier_study *s)
{
    return collect(sql_query(
        t, "SELECT json_remove(document, '$.measurements') " OF_STUDY "ORDER BY length(name), name",
        sql_text(s->name)));
}

json_t *vizier_finished_curves(struct txn *t, const struct vizier_study *s)
{
    return collect(sql_query(t,
                             "SELECT json_extract(document, '$.measurements') AS curve " OF_STUDY
                             "AND json_extract(document, '$.state') = 'SUCCEEDED' "
                             "AND curve IS NOT NULL ORDER BY create_time DESC LIMIT ?2",
                             sql_text(s->name), sql_int(MOST_CURVES)));
}

bool vizier_trial_insert(struct txn *t, const struct vizier_study *s, json_t *trial,
                         struct err *err)
{
    struct cursor c = sql_query(t,
                                "INSERT INTO studies VALUES (?, 1) ON CONFLICT DO UPDATE "
                                "SET last_trial = last_trial + 1 RETURNING last_trial",
                                sql_text(s->name));
    long long id = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    sql_finish(c);
    if (id > VIZIER_MAX_TRIALS)
        return err_set(err, ERR_OUT_OF_RANGE, "a study may have at most %d trials",
                       VIZIER_MAX_TRIALS);
    json_t *end = json_object_get(trial, "endTime");
    json_object_set_new(trial, "name", json_sprintf("%s/trials/%lld", s->name, id));
    json_object_set_new(trial, "id", json_sprintf("%lld", id));
    json_object_set_new(trial, "startTime",
                        end ? json_incref(end)
                            : json_string(timestamp_format(timestamp_now()).text));
    return resource_insert(t, trial, err);
}
