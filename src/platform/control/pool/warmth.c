/* The reconciler that keeps pools warm: it has their images pulled and their data read, tells the
 * executor which environments and standbys to keep, and stores what that reports. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/pool/data.h"
#include "platform/control/pool/images.h"
#include "platform/control/pool/pool.h"
#include "platform/control/pool/warm_plans.h"

#define REPLAN_SECONDS 5.0 /* for a project's isolation, whose changes are not counted */

/* It differs once any pool has changed. */
struct edition {
    int64_t count, newest, revisions;
};

struct warmth {
    struct edition edition;
    double replan_time;
    struct warm_plans wanted;
    json_t *stored; /* the reports on wanted.images as they were last stored; or NULL */
};

static struct edition read_edition(struct txn *t)
{
    struct cursor c = sql_query(t, "SELECT count(*), max(id), sum(revision) FROM pools");
    return cursor_next(&c)
               ? (struct edition){cursor_int(&c, 0), cursor_int(&c, 1), cursor_int(&c, 2)}
               : (struct edition){0};
}

static bool is_current(struct txn *t, const struct warmth *w)
{
    struct edition now = read_edition(t);
    return memcmp(&now, &w->edition, sizeof now) == 0;
}

static bool replan(const struct yard *yard, struct txn *t, struct warmth *w, struct err *err)
{
    bool has_changed = !is_current(t, w);
    if (!has_changed && clock_seconds() < w->replan_time)
        return true;
    struct warm_plans wanted = {0};
    if (!warm_plans_load(yard, t, &wanted, err) || !db_check(t, err)) {
        warm_plans_fini(&wanted);
        return false;
    }
    warm_plans_fini(&w->wanted);
    w->wanted = wanted;
    w->edition = read_edition(t);
    w->replan_time = clock_seconds() + REPLAN_SECONDS;
    if (has_changed) {
        json_decref(w->stored);
        w->stored = NULL;
    }
    return true;
}

/* A standby that has yet to be launched counts as starting, unless something is wrong. */
static json_t *new_report(const struct warm_image *image, const struct warm_plan *plans,
                          const struct warm_status *statuses)
{
    struct warm_status sum = {.is_built = true};
    const char *problem =
        image->is_barred ? "a project that is cut off from the network has no standbys" : NULL;
    for (size_t i = image->first_plan; i < image->first_plan + image->plan_count; i++) {
        sum.is_built &= statuses[i].is_built;
        sum.waiting += statuses[i].waiting;
        if (*statuses[i].problem)
            problem = statuses[i].problem;
        else
            sum.starting += plans[i].count - MIN(statuses[i].waiting, plans[i].count);
    }
    return json_pack("{sb so so so*}", "isBuilt", sum.is_built, "standbysWaiting",
                     json_of_count(sum.waiting), "standbysStarting", json_of_count(sum.starting),
                     "problem", problem ? json_of_slice(slice_of(problem)) : NULL);
}

/* A new array, with a report on each image. */
static json_t *keep_warm(struct executor *e, const struct warm_plans *wanted, double *due)
{
    struct warm_status *statuses = mem_resize(NULL, 0, wanted->count + 1, sizeof *statuses);
    if (e->keep_warm) {
        double seconds = e->keep_warm(e, wanted->plans, wanted->count, statuses);
        *due = MIN(*due, clock_seconds() + seconds);
    } else {
        for (size_t i = 0; i < wanted->count; i++)
            statuses[i] = wanted->plans[i].count
                              ? (struct warm_status){true, .problem = "this site keeps no standbys"}
                              : (struct warm_status){true};
    }
    json_t *reports = json_array();
    for (size_t i = 0; i < wanted->image_count; i++)
        json_array_append_new(reports, new_report(&wanted->images[i], wanted->plans, statuses));
    free(statuses);
    return reports;
}

/* Reports on plans that have just been outdated are dropped. That change is news already. */
static bool store(const struct yard *yard, struct warmth *w, json_t *reports, struct err *err)
{
    if (json_array_size(reports) == 0 || json_equal(reports, w->stored))
        return true;
    struct txn *t = db_begin_write(yard->site.db);
    for (size_t i = 0, count = is_current(t, w) ? w->wanted.image_count : 0; i < count; i++)
        sql_run(t,
                "UPDATE pool_images SET warmth = ?1 WHERE pool = ?2 AND image = ?3 "
                "AND warmth IS NOT ?1",
                sql_json(json_array_get(reports, i)), sql_int(w->wanted.images[i].pool),
                sql_text(w->wanted.images[i].image));
    if (!db_end(t, true, err))
        return false;
    json_decref(w->stored);
    w->stored = json_incref(reports);
    return true;
}

static bool tend_images(const struct yard *yard, struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    if (!db_end(t, pool_images_tend(yard, t, err), err))
        return false;
    control_wake(yard->control);
    return true;
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct warmth *w = state;
    struct txn *t = db_begin_read(yard->site.db);
    bool ok = replan(yard, t, w, err);
    int64_t images_us = w->edition.count ? pool_images_due_us(t) : INT64_MAX;
    int64_t data_us = w->edition.count ? pool_data_step(yard, t) : INT64_MAX;
    if (!db_end(t, ok, err))
        return false;
    if (w->wanted.count)
        *due = MIN(*due, w->replan_time);
    if (MIN(images_us, data_us) < INT64_MAX)
        *due =
            MIN(*due, clock_seconds() + (double)(MIN(images_us, data_us) - timestamp_now()) / 1e6);

    json_t *reports = keep_warm(yard->site.executor, &w->wanted, due);
    ok = store(yard, w, reports, err);
    json_decref(reports);
    return ok && (images_us > timestamp_now() || tend_images(yard, err));
}

static void *start(const struct yard *yard, struct err *err)
{
    return NEW(struct warmth);
}

static void stop(void *state)
{
    struct warmth *w = state;
    warm_plans_fini(&w->wanted);
    json_decref(w->stored);
    free(w);
}

const struct reconciler pool_warmth_reconciler = {"pools' caches", step, start, stop};
