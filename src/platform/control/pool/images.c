#include "platform/control/pool/images.h"

#include <stdio.h>

#include "base/entropy.h"
#include "base/timestamp.h"
#include "platform/control/job_resource.h"
#include "platform/control/pool/options.h"
#include "platform/control/queue.h"
#include "platform/db/resources.h"
#include "platform/executor/images.h"

#define REMEMBERED 4                  /* of the images that its options do not name */
#define REFRESH_US (3600 * SECOND_US) /* as a tag may move, or the engine's store be pruned */
#define RETRY_US (60 * SECOND_US)

static void outline(const struct yard *yard, const json_t *pull, struct roster *roster)
{
    roster->count = 1;
    roster->replicas = arena_alloc(&roster->arena, sizeof *roster->replicas);
    *roster->replicas =
        (struct replica_plan){"pull", json_get_string(pull, "image"), .only_pulls = true};
}

static bool complete(const struct yard *yard, const struct workload *w, const json_t *pull,
                     const struct placement *placement, struct roster *roster, struct err *err)
{
    return true;
}

const struct workload_kind image_pull_kind = {.name = "imagePull",
                                              .permission = "aiplatform.customJobs.create",
                                              .outline = outline,
                                              .complete = complete,
                                              .show = job_resource_show,
                                              .is_service = true,
                                              .may_finish = true};

/* One that is being pulled stays until that has ended. */
static void forget_oldest(struct txn *t, int64_t pool)
{
    sql_run(t,
            "DELETE FROM pool_images WHERE pool = ?1 AND NOT is_named AND NOT puller AND image NOT "
            "IN (SELECT image FROM pool_images WHERE pool = ?1 AND NOT is_named AND use_time "
            "    ORDER BY use_time DESC LIMIT ?2)",
            sql_int(pool), sql_int(REMEMBERED));
    sql_run(t, "UPDATE pools SET revision = revision + 1 WHERE id = ?", sql_int(pool));
}

void pool_images_name(struct txn *t, const struct pool_record *p)
{
    sql_run(t, "UPDATE pool_images SET is_named = 0, warmth = NULL WHERE pool = ?", sql_int(p->id));
    const json_t *images = pool_options_of(p->options).images;
    for (size_t i = 0; i < json_array_size(images); i++)
        sql_run(t,
                "INSERT INTO pool_images (pool, image, is_named) VALUES (?, ?, 1) "
                "ON CONFLICT DO UPDATE SET is_named = 1",
                sql_int(p->id), sql_slice(json_slice(json_array_get(images, i))));
    forget_oldest(t, p->id);
}

void pool_images_note_use(struct txn *t, const char *pool, const char *image)
{
    if (image_is_built_in(image))
        return;
    struct cursor c = sql_query(t, "SELECT id FROM pools WHERE name = ?", sql_text(pool));
    int64_t id = cursor_next(&c) ? cursor_int(&c, 0) : 0, now = timestamp_now();
    if (!id || sql_run(t, "UPDATE pool_images SET use_time = ? WHERE pool = ? AND image = ?",
                       sql_int(now), sql_int(id), sql_text(image)))
        return;
    /* The job itself pulls it, this first time. */
    sql_run(t,
            "INSERT INTO pool_images (pool, image, is_named, use_time, due_time) "
            "VALUES (?, ?, 0, ?, ?)",
            sql_int(id), sql_text(image), sql_int(now), sql_int(now + REFRESH_US));
    forget_oldest(t, id);
}

void pool_images_pull_again(struct txn *t, const struct pool_record *p)
{
    sql_run(t,
            "UPDATE pool_images SET due_time = 0, pull_time = 0, failure = '', warmth = NULL "
            "WHERE pool = ?",
            sql_int(p->id));
}

int64_t pool_images_due_us(struct txn *t)
{
    struct cursor c = sql_query(
        t, "SELECT iif(puller, 0, due_time) AS due FROM pool_images JOIN pools ON pools.id = pool "
           "WHERE iif(puller, (SELECT phase = 'ended' FROM workloads WHERE id = puller), is_up) "
           "ORDER BY due LIMIT 1");
    return cursor_next(&c) ? cursor_int(&c, 0) : INT64_MAX;
}

static void note_outcome(struct txn *t, int64_t pool, const char *image, const char *failure)
{
    int64_t now = timestamp_now();
    sql_run(t,
            "UPDATE pool_images SET puller = 0, pull_time = ?, due_time = ?, failure = ? "
            "WHERE pool = ? AND image = ?",
            sql_int(now), sql_int(now + (*failure ? RETRY_US : REFRESH_US)), sql_text(failure),
            sql_int(pool), sql_text(image));
}

static bool queue_pull(const struct yard *yard, struct txn *t, const struct pool_record *p,
                       const char *image, struct err *err)
{
    struct workload w = {.kind = &image_pull_kind,
                         .project = p->project,
                         .identity = p->identity,
                         .is_trusted = p->is_trusted,
                         .is_anonymous = true};
    snprintf(w.owner, sizeof w.owner, "%.220s/imagePulls/p%.12s", p->name, entropy_text().text);
    snprintf(w.submitter, sizeof w.submitter, "%s", p->submitter);
    struct roster roster = {.owner = json_pack("{ss ss}", "name", w.owner, "image", image)};
    outline(yard, roster.owner, &roster);
    bool ok = resource_insert(t, roster.owner, err);
    struct err refusal;
    if (ok && workload_enqueue(yard, t, &roster, &w, &refusal)) {
        sql_run(t, "UPDATE pool_images SET puller = ? WHERE pool = ? AND image = ?", sql_int(w.id),
                sql_int(p->id), sql_text(image));
    } else if (ok) {
        resource_delete(t, w.owner);
        note_outcome(t, p->id, image, refusal.message);
    }
    roster_fini(&roster);
    return ok;
}

static bool collect_pull(struct txn *t, const struct pool_record *p, const struct workload *w,
                         struct err *err)
{
    json_t *pull = resource_get(t, w->owner, err);
    if (!pull)
        return false;
    note_outcome(t, p->id, json_get_string(pull, "image"),
                 json_get_string(json_object_get(pull, "error"), "message"));
    json_decref(pull);
    logs_delete(t, w->job_id);
    resource_delete(t, w->owner);
    return true;
}

/* A new array of {"image", "puller"}, of those that are being pulled or are due. */
static json_t *list_pending(struct txn *t, const struct pool_record *p)
{
    json_t *all = json_array();
    struct cursor c = sql_query(t,
                                "SELECT image, puller FROM pool_images JOIN pools ON id = pool "
                                "WHERE pool = ? AND (puller OR (is_up AND due_time <= ?))",
                                sql_int(p->id), sql_int(timestamp_now()));
    while (cursor_next(&c))
        json_array_append_new(all, json_pack("{ss sI}", "image", cursor_text(&c, 0), "puller",
                                             (json_int_t)cursor_int(&c, 1)));
    return all;
}

static bool find_puller(const struct yard *yard, struct txn *t, const json_t *pending,
                        struct workload *w)
{
    return workload_find(t, yard->kinds, (int64_t)json_get_count(pending, "puller"), w);
}

static bool tend(const struct yard *yard, struct txn *t, struct pool_record *p, void *context,
                 struct err *err)
{
    json_t *pending = list_pending(t, p);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(pending); i++) {
        const json_t *one = json_array_get(pending, i);
        struct workload w;
        if (!find_puller(yard, t, one, &w))
            ok = queue_pull(yard, t, p, json_get_string(one, "image"), err);
        else if (w.phase == WORKLOAD_ENDED)
            ok = collect_pull(t, p, &w, err);
    }
    if (json_array_size(pending))
        forget_oldest(t, p->id);
    json_decref(pending);
    return ok;
}

bool pool_images_tend(const struct yard *yard, struct txn *t, struct err *err)
{
    return pool_records_visit(yard, sql_query(t, "SELECT name FROM pools"), tend, NULL, err);
}

bool pool_images_stop(const struct yard *yard, struct txn *t, const struct pool_record *p,
                      struct err *err)
{
    json_t *pending = list_pending(t, p);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(pending); i++) {
        struct workload w;
        if (!find_puller(yard, t, json_array_get(pending, i), &w))
            continue;
        ok = workload_cancel(t, &w, err) &&
             (w.phase != WORKLOAD_ENDED || collect_pull(t, p, &w, err));
    }
    json_decref(pending);
    return ok;
}

bool pool_images_are_pulling(struct txn *t, const struct pool_record *p)
{
    struct cursor c = sql_query(t,
                                "SELECT 1 FROM pool_images JOIN workloads ON id = puller "
                                "WHERE pool_images.pool = ? AND phase != 'ended'",
                                sql_int(p->id));
    return cursor_next(&c);
}

json_t *pool_images_describe(const struct yard *yard, struct txn *t, const struct pool_record *p,
                             bool *is_warming)
{
    json_t *all = json_array();
    struct cursor c = sql_query(t,
                                "SELECT image, is_named, puller, due_time, pull_time, failure, "
                                "warmth FROM pool_images WHERE pool = ? "
                                "ORDER BY is_named DESC, image",
                                sql_int(p->id));
    while (cursor_next(&c)) {
        json_t *warmth = cursor_new_json(&c, 6);
        bool is_pulling = cursor_int(&c, 2) || !cursor_int(&c, 3);
        json_t *image = json_pack("{ss sb sb}", "image", cursor_text(&c, 0), "isNamed",
                                  (int)cursor_int(&c, 1), "isPulling", is_pulling);
        json_object_update(image, warmth);
        struct workload w;
        if (*cursor_text(&c, 5))
            json_object_set_new(image, "problem", json_of_slice(cursor_bytes(&c, 5)));
        else if (cursor_int(&c, 4))
            json_object_set_new(image, "pullTime",
                                json_string(timestamp_format(cursor_int(&c, 4)).text));
        if (workload_find(t, yard->kinds, cursor_int(&c, 2), &w) && w.phase == WORKLOAD_WAITING)
            json_object_set_new(image, "waiting", json_string(queue_explain(t, yard, &w).text));
        *is_warming |= !json_object_get(image, "problem") &&
                       (is_pulling || !json_is_true(json_object_get(warmth, "isBuilt")) ||
                        json_get_count(warmth, "standbysStarting"));
        json_decref(warmth);
        json_array_append_new(all, image);
    }
    return all;
}
