/* What Google's PersistentResource has no place for. */
#include "platform/control/pool/data.h"
#include "platform/control/pool/images.h"
#include "platform/control/pool/options.h"
#include "platform/control/pool/pool.h"
#include "platform/control/pool/shapes.h"
#include "platform/control/reservations.h"

static json_t *new_size(struct amount a)
{
    return json_pack("{sf sI}", "cpus", (double)a.of[DIM_MILLICPUS] / 1000, "memoryBytes",
                     (json_int_t)a.of[DIM_MEMORY_BYTES]);
}

static void add_room(const struct yard *yard, struct txn *t, const struct pool_record *p,
                     json_t *details)
{
    struct reservation r;
    struct pool_room room;
    struct err ignored;
    if (!reservation_find(t, &yard->policy, p->name, &r) ||
        !shapes_measure(yard, p->resource, &room, &ignored))
        return;
    bool is_scaled_down = room.asked.millicpus > r.wanted.of[DIM_MILLICPUS] ||
                          room.asked.memory_bytes > r.wanted.of[DIM_MEMORY_BYTES];
    json_object_update_new(details,
                           json_pack("{so so sb}", "reserved", new_size(r.reserved), "maximum",
                                     new_size(r.maximum), "isScaledDown", is_scaled_down));
}

static json_t *count_jobs(struct txn *t, const struct pool_record *p)
{
    struct cursor c =
        sql_query(t,
                  "SELECT (SELECT count(*) FROM workloads INDEXED BY workloads_active "
                  "        WHERE phase = 'active' AND pool = ?1), "
                  "       (SELECT count(*) FROM workloads INDEXED BY workloads_waiting "
                  "        WHERE phase = 'waiting' AND pool = ?1)",
                  sql_text(p->name));
    return cursor_next(&c) ? json_pack("{sI sI}", "running", (json_int_t)cursor_int(&c, 0),
                                       "waiting", (json_int_t)cursor_int(&c, 1))
                           : json_object();
}

json_t *pool_describe(const struct yard *yard, struct txn *t, const struct pool_record *p)
{
    json_t *details =
        json_pack("{ss sO so}", "name", p->name, "options", p->options, "jobs", count_jobs(t, p));
    add_room(yard, t, p, details);
    if (*p->operation)
        json_object_set_new(details, "operation", json_string(p->operation));
    if (*p->operation && *p->progress)
        json_object_set_new(details, "waiting", json_of_slice(slice_of(p->progress)));
    if (!pool_record_is_up(p))
        return details;
    json_t *data = pool_data_describe(t, p);
    bool is_warming = !data && json_array_size(pool_options_of(p->options).data);
    json_t *images = pool_images_describe(yard, t, p, &is_warming);
    json_object_update_new(
        details, json_pack("{so so* sb}", "images", images, "data", data, "isWarming", is_warming));
    return details;
}
