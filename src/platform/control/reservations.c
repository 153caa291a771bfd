#include "platform/control/reservations.h"

#include <stdio.h>

#include "base/mem.h"

#define SELECT_RESERVATIONS "SELECT pool, project, wanted, reserved, maximum FROM reservations "

/* Accelerators go by name, as the site's list of them may change. */
static json_t *new_stored(const struct policy *p, const struct amount *a)
{
    json_t *accelerators = json_object();
    for (size_t i = 0; i < p->accelerator_kinds; i++)
        if (a->of[DIM_ACCELERATORS + i])
            json_object_set_new(accelerators, p->accelerators[i].name,
                                json_integer(a->of[DIM_ACCELERATORS + i]));
    return json_pack("{sI sI so}", "millicpus", (json_int_t)a->of[DIM_MILLICPUS], "memoryBytes",
                     (json_int_t)a->of[DIM_MEMORY_BYTES], "accelerators", accelerators);
}

static struct amount read_stored(const struct policy *p, struct cursor *c, int column)
{
    json_t *stored = cursor_new_json(c, column);
    const json_t *accelerators = json_object_get(stored, "accelerators");
    struct amount a = {0};
    a.of[DIM_MILLICPUS] = json_integer_value(json_object_get(stored, "millicpus"));
    a.of[DIM_MEMORY_BYTES] = json_integer_value(json_object_get(stored, "memoryBytes"));
    for (size_t i = 0; i < p->accelerator_kinds; i++)
        a.of[DIM_ACCELERATORS + i] =
            json_integer_value(json_object_get(accelerators, p->accelerators[i].name));
    json_decref(stored);
    return a;
}

static void read_reservation(const struct policy *p, struct cursor *c, struct reservation *r)
{
    *r = (struct reservation){.project = cursor_int(c, 1),
                              .wanted = read_stored(p, c, 2),
                              .reserved = read_stored(p, c, 3),
                              .maximum = read_stored(p, c, 4)};
    snprintf(r->pool, sizeof r->pool, "%s", cursor_text(c, 0));
}

bool reservation_find(struct txn *t, const struct policy *p, const char *pool,
                      struct reservation *r)
{
    struct cursor c = sql_query(t, SELECT_RESERVATIONS "WHERE pool = ?", sql_text(pool));
    if (!cursor_next(&c))
        return false;
    read_reservation(p, &c, r);
    return true;
}

struct reservation *reservations_load(struct txn *t, const struct policy *p, size_t *count)
{
    struct reservation *all = NULL;
    struct cursor c = sql_query(t, SELECT_RESERVATIONS "ORDER BY id");
    for (*count = 0; cursor_next(&c); ++*count) {
        all = mem_resize(all, *count, *count + 1, sizeof *all);
        read_reservation(p, &c, &all[*count]);
    }
    return all;
}

void reservation_grant(struct txn *t, const struct policy *p, const char *pool,
                       struct amount reserved)
{
    struct reservation r;
    if (!reservation_find(t, p, pool, &r))
        return;
    EACH_DIMENSION(d)
        reserved.of[d] = MIN(reserved.of[d], r.wanted.of[d]);
    json_t *stored = new_stored(p, &reserved);
    sql_run(t, "UPDATE reservations SET reserved = ? WHERE pool = ?", sql_json(stored),
            sql_text(pool));
    json_decref(stored);
}

void reservation_set(struct txn *t, const struct policy *p, const char *pool, int64_t project,
                     struct amount wanted, struct amount maximum)
{
    EACH_DIMENSION(d)
        maximum.of[d] = MAX(maximum.of[d], wanted.of[d]);
    json_t *least = new_stored(p, &wanted), *most = new_stored(p, &maximum);
    sql_run(t,
            "INSERT INTO reservations (pool, project, wanted, reserved, maximum) "
            "VALUES (?, ?, ?, '{}', ?) ON CONFLICT (pool) DO UPDATE "
            "SET wanted = excluded.wanted, maximum = excluded.maximum",
            sql_text(pool), sql_int(project), sql_json(least), sql_json(most));
    json_decref(least);
    json_decref(most);
    struct reservation r;
    if (reservation_find(t, p, pool, &r))
        reservation_grant(t, p, pool, r.reserved);
}

void reservation_remove(struct txn *t, const char *pool)
{
    sql_run(t, "DELETE FROM reservations WHERE pool = ?", sql_text(pool));
}

bool reservation_is_granted(const struct reservation *r)
{
    return amount_fits(&r->wanted, r->reserved);
}
