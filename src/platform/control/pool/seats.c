#include "platform/control/pool/seats.h"

#include <stdio.h>

#include "base/text.h"
#include "platform/control/job_plan.h"
#include "platform/control/pool/images.h"
#include "platform/control/pool/shapes.h"
#include "platform/db/resources.h"

#define LOCATION_PARTS 4 /* projects/P/locations/L */
#define FIELD "persistentResourceId"

static struct path name_pool(const char *neighbour, const char *id)
{
    size_t size = 0;
    for (int slashes = 0; neighbour[size] && slashes < LOCATION_PARTS; size++)
        slashes += neighbour[size] == '/';
    return path_format("%.*s" POOL_COLLECTION "/%.128s", (int)size, neighbour, id);
}

/* A new object, from the name of each shape to how many replicas have it. */
static json_t *count_seats(const json_t *spec)
{
    json_t *seats = json_object();
    for (size_t i = 0; i < JOB_MAX_POOLS; i++) {
        const json_t *workers = json_array_get(json_object_get(spec, "workerPoolSpecs"), i);
        struct shape_name shape = shape_name_of(json_object_get(workers, "machineSpec"));
        int64_t count = job_pool(spec, i).replica_count;
        if (count)
            json_object_set_new(
                seats, shape.text,
                json_integer(count + json_integer_value(json_object_get(seats, shape.text))));
    }
    return seats;
}

static bool check_seat(const struct pool_record *p, const char *shape, int64_t count,
                       struct err *err)
{
    int64_t most = shapes_most(p->resource, shape);
    if (count <= most)
        return true;
    if (most)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the job needs %d replicas of %s, and the pool %s has at most %d",
                       (int)count, shape, path_name(p->name), (int)most);
    err_format(err, ERR_INVALID_ARGUMENT,
               "the job's machines must be like those of the pool %s: "
               "it asks for %s",
               path_name(p->name), shape);
    for (size_t i = 0; i < shape_count(p->resource); i++)
        err_append(err, "%s%s", i ? ", " : ", and the pool has ",
                   shape_at(p->resource, i).name.text);
    return false;
}

static bool check_seats(const struct pool_record *p, const json_t *spec, struct err *err)
{
    json_t *seats = count_seats(spec), *count;
    const char *shape;
    bool ok = true;
    json_object_foreach(seats, shape, count)
        ok = ok && check_seat(p, shape, json_integer_value(count), err);
    json_decref(seats);
    return ok;
}

static bool check_account(const struct pool_record *p, const json_t *spec, struct err *err)
{
    const json_t *accounts =
        json_object_get(json_object_get(p->resource, "resourceRuntimeSpec"), "serviceAccountSpec");
    bool is_required = json_is_true(json_object_get(accounts, "enableCustomServiceAccount"));
    bool is_given = *json_get_string(spec, "serviceAccount");
    return is_required == is_given ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "the pool %s was created %s enableCustomServiceAccount, so its jobs %s name a "
                   "serviceAccount",
                   path_name(p->name), is_required ? "with" : "without",
                   is_required ? "must" : "cannot");
}

static bool refuse_unknown(struct txn *t, const char *neighbour, const char *id, struct err *err)
{
    struct path prefix = name_pool(neighbour, "");
    err_format(err, ERR_NOT_FOUND,
               "the job's project and region have no persistent resource \"%s\"",
               text_shown(slice_of(id)).text);
    struct arena arena = {0};
    struct nearest nearest = {slice_of(id)};
    struct cursor c = sql_query(t, "SELECT name FROM pools WHERE name > ?1 AND name < ?1 || '~'",
                                sql_text(prefix.text));
    while (cursor_next(&c))
        nearest_offer(&nearest, arena_copy(&arena, slice_of(path_name(cursor_text(&c, 0)))));
    nearest_suggest(&nearest, err);
    arena_fini(&arena);
    return false;
}

bool seats_check(struct txn *t, const char *name, const json_t *spec, struct err *err)
{
    const char *id = json_get_string(spec, FIELD);
    if (!*id)
        return true;
    struct pool_record p;
    bool ok =
        pool_record_load(t, name_pool(name, id).text, &p, err) || refuse_unknown(t, name, id, err);
    if (ok && p.state != POOL_RUNNING && p.state != POOL_UPDATING)
        ok = err_set(err, ERR_FAILED_PRECONDITION,
                     "the state of the pool %s is %s, and it takes jobs only while it is RUNNING; "
                     "`trainyard pools describe %s` says more",
                     id, pool_state_name(p.state), id);
    ok = ok && check_seats(&p, spec, err) && check_account(&p, spec, err);
    pool_record_fini(&p);
    return ok || err_wrap(err, "jobSpec." FIELD);
}

void seats_choose_pool(struct workload *w, const json_t *spec)
{
    const char *id = json_get_string(spec, FIELD);
    if (*id)
        snprintf(w->pool, sizeof w->pool, "%.255s", name_pool(w->owner, id).text);
}

void seats_take(struct txn *t, const struct workload *w, const json_t *spec)
{
    if (!*w->pool)
        return;
    json_t *seats = count_seats(spec), *count;
    const char *shape;
    json_object_foreach(seats, shape, count)
        sql_run(t, "INSERT INTO pool_seats (workload, shape, count) VALUES (?, ?, ?)",
                sql_int(w->id), sql_text(shape), sql_int(json_integer_value(count)));
    json_decref(seats);
    for (size_t i = 0; i < JOB_MAX_POOLS; i++) {
        struct worker_pool workers = job_pool(spec, i);
        if (workers.replica_count)
            pool_images_note_use(
                t, w->pool,
                json_get_string(workers.task, workers.package ? "executorImageUri" : "imageUri"));
    }
}

static int64_t count_used(struct txn *t, const char *pool, const char *shape)
{
    struct cursor c = sql_query(t,
                                "SELECT sum(count) FROM workloads INDEXED BY workloads_active "
                                "CROSS JOIN pool_seats ON workload = id "
                                "WHERE phase = 'active' AND pool = ? AND shape = ?",
                                sql_text(pool), sql_text(shape));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

/* Resource pools of one shape fill in order, and the last shows whatever is over. */
static int64_t used_at(struct txn *t, const json_t *resource, size_t index)
{
    struct shape ours = shape_at(resource, index);
    int64_t used = count_used(t, json_get_string(resource, "name"), ours.name.text);
    for (size_t i = 0; i < shape_count(resource); i++) {
        struct shape other = shape_at(resource, i);
        if (i != index && strcmp(other.name.text, ours.name.text) == 0)
            used = i < index ? MAX(used - other.most, 0) : MIN(used, ours.most);
    }
    return used;
}

void seats_show(struct txn *t, json_t *resource)
{
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(resource, "resourcePools"), i, entry) {
        struct shape s = shape_at(resource, i);
        int used = (int)used_at(t, resource, i);
        if (used)
            json_object_set_new(entry, "usedReplicaCount", json_sprintf("%d", used));
        if (used > s.least)
            json_object_set_new(entry, "replicaCount", json_sprintf("%d", MIN(used, (int)s.most)));
    }
}

bool seats_visit(const struct yard *yard, struct txn *t, const struct pool_record *p,
                 seat_visitor *visit, struct err *err)
{
    json_t *ids = json_array();
    struct cursor c = sql_query(t,
                                "SELECT id FROM workloads INDEXED BY workloads_active "
                                "WHERE phase = 'active' AND pool = ?1 UNION ALL "
                                "SELECT id FROM workloads INDEXED BY workloads_waiting "
                                "WHERE phase = 'waiting' AND pool = ?1 ORDER BY id",
                                sql_text(p->name));
    while (cursor_next(&c))
        json_array_append_new(ids, json_integer(cursor_int(&c, 0)));
    bool ok = true;
    struct workload w;
    for (size_t i = 0; ok && i < json_array_size(ids); i++)
        ok = !workload_find(t, yard->kinds, json_integer_value(json_array_get(ids, i)), &w) ||
             visit(t, &w, p, err);
    json_decref(ids);
    return ok;
}

bool seats_still_fit(struct txn *t, const struct pool_record *p, int64_t workload, struct err *err)
{
    struct cursor c =
        sql_query(t, "SELECT shape, count FROM pool_seats WHERE workload = ?", sql_int(workload));
    while (cursor_next(&c))
        if (!check_seat(p, cursor_text(&c, 0), cursor_int(&c, 1), err))
            return false;
    return true;
}
