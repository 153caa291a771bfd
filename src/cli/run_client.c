#include "cli/run_client.h"

#include "base/text.h"
#include "cli/job_client.h"
#include "cli/run_record.h"
#include "cli/series_client.h"
#include "platform/control/tracking/mirror.h"

#define PAGE_SIZE 2000
#define SHORTEST_ID 6

json_t *run_client_ask(struct run_client *c, const char *method, json_t *body, const char *path,
                       struct err *err)
{
    return remote_ask(c->remote, method, body, err, "/mlflow/%s/api/2.0/mlflow/%s",
                      remote_escape(c->remote, c->remote->project), path);
}

/* Takes `query`, and hands `take` up to `most` of the "experiments" or "runs" that it finds. */
static bool search(struct run_client *c, const char *what, json_t *query, size_t most,
                   void (*take)(struct run_client *c, json_t *item), struct err *err)
{
    bool ok = true;
    for (bool has_more = true; ok && has_more && most;) {
        json_object_set_new(query, "max_results", json_of_count(MIN(most, PAGE_SIZE)));
        json_t *page =
            run_client_ask(c, "POST", json_incref(query), path_join(what, "search").text, err);
        const json_t *items = json_object_get(page, what);
        for (size_t i = 0; i < json_array_size(items) && most; i++, most--)
            take(c, json_array_get(items, i));
        has_more =
            json_object_set(query, "page_token", json_object_get(page, "next_page_token")) == 0;
        ok = page != NULL;
        json_decref(page);
    }
    json_decref(query);
    return ok;
}

static void take_experiment(struct run_client *c, json_t *experiment)
{
    json_array_append(c->experiments, experiment);
}

bool run_client_open(struct run_client *c, struct err *err)
{
    c->experiments = json_array();
    c->records = json_array();
    c->seen = json_object();
    return search(c, "experiments", json_object(), SIZE_MAX, take_experiment, err);
}

void run_client_close(struct run_client *c)
{
    json_decref(c->experiments);
    json_decref(c->records);
    json_decref(c->seen);
}

static const json_t *experiment_with(const struct run_client *c, const char *field,
                                     const char *text)
{
    for (size_t i = 0; i < json_array_size(c->experiments); i++)
        if (strcmp(json_get_string(json_array_get(c->experiments, i), field), text) == 0)
            return json_array_get(c->experiments, i);
    return NULL;
}

/* Takes the record. One that two words stand for is kept once. */
static void add_record(struct run_client *c, const char *owner, json_t *record)
{
    struct path key = path_join(owner, json_get_string(record, "id"));
    c->matches++;
    if (!json_object_get(c->seen, key.text))
        json_array_append(c->records, record);
    json_object_set_new(c->seen, key.text, record);
}

static void take_run(struct run_client *c, json_t *run)
{
    const char *id = json_get_string(json_object_get(run, "info"), "experiment_id");
    const char *experiment = json_get_string(experiment_with(c, "experiment_id", id), "name");
    add_record(c, "", run_record_of_run(run, experiment));
}

/* In one experiment, or with NULL in all. */
static bool add_runs(struct run_client *c, const json_t *experiment, const char *filter,
                     struct err *err)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(c->experiments); i++)
        if (!experiment || experiment == json_array_get(c->experiments, i))
            json_array_append(ids,
                              json_object_get(json_array_get(c->experiments, i), "experiment_id"));
    json_t *query = json_pack("{so so}", "experiment_ids", ids, "filter",
                              json_of_slice(slice_of(filter ? filter : "")));
    return search(c, "runs", query, c->most, take_run, err);
}

bool run_client_add_all(struct run_client *c, struct err *err)
{
    return add_runs(c, NULL, c->filter, err);
}

static bool add_runs_where(struct run_client *c, const char *comparison, const char *text,
                           struct err *err)
{
    struct buf filter = BUF_WITH_LIMIT(MIB);
    buf_printf(&filter, "%s '", comparison);
    for (; *text; text++)
        buf_add(&filter, *text == '\'' ? SLICE("''") : (struct slice){text, 1});
    buf_add_char(&filter, '\'');
    bool ok = add_runs(c, NULL, buf_string(&filter), err);
    buf_fini(&filter);
    return ok;
}

/* Each of these four succeeds and adds nothing if the word is not of its kind. */

static bool add_named_runs(struct run_client *c, const char *word, struct err *err)
{
    return add_runs_where(c, "run_name =", word, err);
}

static bool add_run_by_id(struct run_client *c, const char *word, struct err *err)
{
    size_t size = strspn(word, "0123456789abcdef");
    return size < SHORTEST_ID || word[size] ||
           add_runs_where(c, "run_id LIKE", path_format("%s%%", word).text, err);
}

static bool is_absent(const struct err *err)
{
    return err->code == ERR_NOT_FOUND || err->code == ERR_UNIMPLEMENTED;
}

static bool add_trials(struct run_client *c, const char *word, struct err *err)
{
    json_t *owner =
        resource_client_find(c->remote, "hyperparameterTuningJobs", "tuning", word, err);
    json_t *trials = json_incref(json_object_get(owner, "trials"));
    if (!owner && is_absent(err) &&
        (owner = resource_client_find(c->remote, "studies", "study", word, err)))
        trials = resource_client_pages(
            c->remote, path_format("/v1/%s/trials?", json_get_string(owner, "name")).text, "trials",
            SIZE_MAX, err);
    for (size_t i = 0; i < json_array_size(trials); i++)
        add_record(
            c, resource_id(owner),
            run_record_of_trial(json_array_get(trials, i), json_get_string(owner, "displayName")));
    c->matches += owner != NULL;
    bool ok =
        owner ? trials || !strstr(json_get_string(owner, "name"), "/studies/") : is_absent(err);
    json_decref(trials);
    json_decref(owner);
    return ok;
}

/* A job that logged only through MLflow is left to its runs. */
static bool add_job(struct run_client *c, const char *word, struct err *err)
{
    json_t *job = resource_client_find(c->remote, "customJobs", "job", word, err);
    if (!job)
        return is_absent(err);
    const char *name = json_get_string(job, "name");
    json_t *series = series_client_list(c->remote, c->remote->project, name, err);
    bool ok = series && add_runs_where(c, "tags." JOB_TAG " =", name, err);
    if (ok && (json_array_size(series) || !c->matches))
        add_record(c, "", run_record_of_job(job, series));
    json_decref(series);
    json_decref(job);
    return ok;
}

static bool refuse_word(const struct run_client *c, const char *word, struct err *err)
{
    struct nearest nearest = {.word = slice_of(word)};
    for (size_t i = 0; i < json_array_size(c->experiments); i++)
        nearest_offer(&nearest,
                      slice_of(json_get_string(json_array_get(c->experiments, i), "name")));
    err_format(err, ERR_NOT_FOUND,
               "the project %s has no experiment, run, pipeline, tuning or job \"%s\"",
               c->remote->project, text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    return false;
}

bool run_client_add(struct run_client *c, const char *word, struct err *err)
{
    static bool (*const finders[])(struct run_client *, const char *, struct err *) = {
        add_named_runs, add_run_by_id, add_trials, add_job};
    const json_t *experiment = experiment_with(c, "name", word);
    if (!experiment)
        experiment = experiment_with(c, "experiment_id", word);
    if (!experiment)
        experiment =
            experiment_with(c, "name", path_format(PIPELINE_EXPERIMENT_PREFIX "%s", word).text);
    if (experiment)
        return add_runs(c, experiment, c->filter, err);
    if (c->filter)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "--filter picks among an experiment's runs, and \"%s\" is no experiment",
                       text_shown(slice_of(word)).text);
    c->matches = 0;
    for (size_t i = 0; i < COUNT_OF(finders) && !c->matches; i++)
        if (!finders[i](c, word, err))
            return false;
    return c->matches || refuse_word(c, word, err);
}
