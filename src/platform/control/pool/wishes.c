/* The changes that the API makes to a pool. settle.c sees them through. */
#include <stdio.h>

#include "platform/control/operation.h"
#include "platform/control/pool/data.h"
#include "platform/control/pool/images.h"
#include "platform/control/pool/options.h"
#include "platform/control/pool/pool.h"
#include "platform/control/pool/seats.h"
#include "platform/control/pool/shapes.h"
#include "platform/control/queue.h"
#include "platform/control/reservations.h"
#include "platform/db/resources.h"

/* What it has already is never refused, even if the quota has since been lowered. */
static bool reserve(const struct yard *yard, struct txn *t, const struct pool_record *p,
                    struct err *err)
{
    struct pool_room room;
    struct reservation held;
    if (!shapes_measure(yard, p->resource, &room, err))
        return false;
    bool has_it = reservation_find(t, &yard->policy, p->name, &held) &&
                  amount_fits(&room.least, held.reserved);
    if (!has_it && !queue_check_reservation(t, yard, p->project.number, room.least, err))
        return false;
    reservation_set(t, &yard->policy, p->name, p->project.number, room.least, room.most);
    return true;
}

static bool begin(struct txn *t, struct pool_record *p, enum pool_state state,
                  const char *operation, struct err *err)
{
    p->state = state;
    *p->progress = '\0';
    snprintf(p->operation, sizeof p->operation, "%s", operation);
    return pool_record_save(t, p, err);
}

static bool check_idle(const struct pool_record *p, struct err *err)
{
    return !*p->operation || err_set(err, ERR_FAILED_PRECONDITION,
                                     "the pool %s is %s; wait for the operation %s to end",
                                     path_name(p->name), pool_state_name(p->state), p->operation);
}

/* Importing a module runs code, so it takes someone who may run jobs. */
bool pool_set_options(const struct yard *yard, struct txn *t, const struct submitter *by,
                      struct pool_record *p, const json_t *changes, struct err *err)
{
    struct workload w = {0};
    json_t *merged = workload_authorise(yard, t, by, "", &w, err)
                         ? pool_options_merge(yard, t, &p->project, p->options, changes, err)
                         : NULL;
    if (!merged)
        return false;
    json_decref(p->options);
    p->options = merged;
    snprintf(p->submitter, sizeof p->submitter, "%s", w.submitter);
    p->identity = w.identity;
    p->is_trusted = w.is_trusted;
    pool_images_name(t, p);
    pool_data_forget(t, p);
    return pool_record_save(t, p, err);
}

bool pool_create(const struct yard *yard, struct txn *t, const struct submitter *by,
                 json_t *resource, const json_t *options, const char *operation, struct err *err)
{
    const char *name = json_get_string(resource, "name");
    struct cursor c =
        sql_query(t, "SELECT count(*) FROM pools WHERE project = ?", sql_int(by->project->number));
    if (cursor_next(&c) && cursor_int(&c, 0) >= POOLS_IN_A_PROJECT)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, "a project may have at most %d pools",
                       POOLS_IN_A_PROJECT);
    if (!resource_insert(t, resource, err))
        return false;
    sql_run(t, "INSERT INTO pools (name, project) VALUES (?, ?)", sql_text(name),
            sql_int(by->project->number));
    struct pool_record p;
    bool ok = pool_record_load(t, name, &p, err) && reserve(yard, t, &p, err) &&
              pool_set_options(yard, t, by, &p, options, err) &&
              begin(t, &p, POOL_PROVISIONING, operation, err);
    pool_record_fini(&p);
    return ok;
}

bool pool_update(const struct yard *yard, struct txn *t, struct pool_record *p, json_t *updated,
                 const char *operation, struct err *err)
{
    if (!check_idle(p, err))
        return false;
    if (p->state == POOL_RUNNING)
        p->previous = json_incref(json_object_get(p->resource, "resourcePools"));
    json_decref(p->resource);
    p->resource = json_incref(updated);
    return reserve(yard, t, p, err) && begin(t, p, POOL_UPDATING, operation, err);
}

static bool evict(struct txn *t, struct workload *w, const struct pool_record *p, struct err *err)
{
    workload_evict(t, w, "its pool is being rebooted");
    return true;
}

bool pool_reboot(const struct yard *yard, struct txn *t, struct pool_record *p,
                 const char *operation, struct err *err)
{
    if (!check_idle(p, err) || !reserve(yard, t, p, err) || !seats_visit(yard, t, p, evict, err))
        return false;
    p->boot++;
    pool_images_pull_again(t, p);
    pool_data_forget(t, p);
    return begin(t, p, POOL_REBOOTING, operation, err);
}

static bool cancel(struct txn *t, struct workload *w, const struct pool_record *p, struct err *err)
{
    workload_say(t, w, SEVERITY_WARNING, "The pool %s is being deleted, so the job is cancelled.",
                 path_name(p->name));
    return workload_cancel(t, w, err);
}

bool pool_delete(const struct yard *yard, struct txn *t, struct pool_record *p,
                 const char *operation, struct err *err)
{
    if (p->state == POOL_STOPPING)
        return check_idle(p, err);
    return operation_fail(t, p->operation, ERR_ABORTED, "the pool was deleted meanwhile", err) &&
           seats_visit(yard, t, p, cancel, err) && pool_images_stop(yard, t, p, err) &&
           begin(t, p, POOL_STOPPING, operation, err);
}
