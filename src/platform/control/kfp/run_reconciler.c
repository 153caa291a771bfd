/* Gives the engine each run that has news or a task that is due. */
#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/kfp/engine.h"
#include "platform/control/kfp/pipeline_job.h"
#include "platform/db/resources.h"

#define SHELF_SIZE 32

/* A run's spec, kept so that no step pays for parsing it. */
struct shelved {
    int64_t run; /* 0 for an empty place */
    uint64_t last_use;
    json_t *job;
    struct kfp_spec *spec;
};

struct shelf {
    struct shelved places[SHELF_SIZE];
    uint64_t uses;
};

static void clear(struct shelved *place)
{
    kfp_spec_free(place->spec);
    json_decref(place->job);
    *place = (struct shelved){0};
}

static struct shelved *fetch(struct shelf *shelf, struct txn *t, const struct kfp_run *run,
                             struct err *err)
{
    struct shelved *place = shelf->places;
    for (struct shelved *p = place; p < shelf->places + SHELF_SIZE && place->run != run->id; p++)
        if (p->run == run->id || p->last_use < place->last_use)
            place = p;
    if (place->run != run->id) {
        clear(place);
        if (!(place->job = resource_get(t, run->name, err)) ||
            !(place->spec = kfp_spec_parse(json_object_get(place->job, "pipelineSpec"), err)))
            return NULL;
    }
    place->run = run->id;
    place->last_use = ++shelf->uses;
    return place;
}

static bool advance(const struct yard *yard, struct shelf *shelf, const char *name, struct err *err)
{
    struct kfp_engine e = {yard, db_begin_write(yard->site.db)};
    struct shelved *place = NULL;
    bool ok = kfp_run_load(e.t, name, &e.run, err) && (place = fetch(shelf, e.t, &e.run, err));
    if (ok) {
        e.job = place->job;
        e.spec = place->spec;
        ok = kfp_engine_advance(&e, err);
    }
    if (place && e.has_ended)
        clear(place);
    arena_fini(&e.arena);
    return db_end(e.t, ok, err) || err_wrap(err, "%s", path_name(name));
}

/* The keys of `names` become those of the runs that have work now. */
static bool list_due(struct db *db, json_t *names, double *due, struct err *err)
{
    struct txn *t = db_begin_read(db);
    json_t *with_news = steps_runs_with_news(t);
    for (size_t i = 0; i < json_array_size(with_news); i++)
        json_object_set(names, json_string_value(json_array_get(with_news, i)), json_null());
    json_decref(with_news);
    struct cursor c = sql_query(t, "SELECT (SELECT name FROM kfp_runs WHERE id = run), min(due) "
                                   "FROM kfp_tasks INDEXED BY kfp_tasks_due WHERE due > 0 "
                                   "GROUP BY run");
    for (int64_t now = timestamp_now(); cursor_next(&c);) {
        if (cursor_int(&c, 1) <= now)
            json_object_set(names, cursor_text(&c, 0), json_null());
        else
            *due = MIN(*due, timestamp_on_clock(cursor_int(&c, 1)));
    }
    return db_end(t, true, err);
}

static bool step(const struct yard *yard, void *shelf, double *due, struct err *err)
{
    json_t *names = json_object(), *ignored;
    bool ok = list_due(yard->site.db, names, due, err), has_changed = false;
    const char *name;
    json_object_foreach(names, name, ignored) {
        struct err failure;
        if (advance(yard, shelf, name, &failure)) {
            has_changed = true;
        } else {
            *err = failure;
            ok = false;
        }
    }
    if (has_changed)
        control_wake(yard->control);
    json_decref(names);
    return ok;
}

static void *start(const struct yard *yard, struct err *err)
{
    return NEW(struct shelf);
}

static void stop(void *state)
{
    struct shelf *shelf = state;
    for (size_t i = 0; i < SHELF_SIZE; i++)
        clear(&shelf->places[i]);
    free(shelf);
}

const struct reconciler pipeline_job_reconciler = {"pipeline jobs", step, start, stop};
