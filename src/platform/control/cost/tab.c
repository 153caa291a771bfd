#include "platform/control/cost/tab.h"

#include <stdio.h>

#include "base/mem.h"

#define MILLISECOND_US 1000

/* Each end is rounded by itself, which is what makes spans add up. */
static int64_t accrue(int64_t level, int64_t per, int64_t from_us, int64_t to_us)
{
    return (int64_t)((__int128_t)level * to_us / per - (__int128_t)level * from_us / per);
}

static struct charge charge_between(const struct tab *tab, int64_t from_us, int64_t to_us)
{
    const struct allotment *given = &tab->given;
    return (struct charge){
        accrue(tab->hourly, HOUR_US, from_us, to_us),
        accrue(tab->workload != TAB_OF_POOL, MILLISECOND_US, from_us, to_us),
        accrue(given->size.millicpus, INT64_C(1000) * MILLISECOND_US, from_us, to_us),
        accrue(given->size.memory_bytes, (int64_t)GIB * MILLISECOND_US, from_us, to_us),
        accrue(given->accelerator_count, MILLISECOND_US, from_us, to_us),
    };
}

static int64_t within(struct days days, int64_t time_us)
{
    return CLAMP(time_us, days.first * DAY_US, days.end * DAY_US);
}

struct charge tab_pending(const struct tab *tab, struct days days, int64_t now)
{
    if (!tab->since_us || now < tab->since_us)
        return (struct charge){0};
    return charge_between(tab, within(days, tab->since_us), within(days, now));
}

int64_t cost_pending(int64_t hourly, int64_t since_us, struct days days, int64_t now)
{
    return tab_pending(&(struct tab){.hourly = hourly, .since_us = since_us}, days, now).cost;
}

static void read_tab(struct cursor *c, struct tab *tab)
{
    *tab = (struct tab){
        .id = cursor_int(c, 0),
        .account = cursor_int(c, 1),
        .workload = cursor_int(c, 2),
        .position = cursor_int(c, 3),
        .given = {.is_spot = cursor_int(c, 5),
                  .size = {cursor_int(c, 7), cursor_int(c, 8)},
                  .accelerator_count = cursor_int(c, 10)},
        .hourly = cursor_int(c, 11),
        .since_us = cursor_int(c, 12),
    };
    struct allotment *given = &tab->given;
    snprintf(tab->pool, sizeof tab->pool, "%s", cursor_text(c, 4));
    snprintf(given->machine_type, sizeof given->machine_type, "%s", cursor_text(c, 6));
    snprintf(given->accelerator, sizeof given->accelerator, "%s", cursor_text(c, 9));
}

#define COLUMNS                                                                                    \
    "account, workload, position, pool, is_spot, machine_type, millicpus, memory_bytes, "          \
    "accelerator, accelerator_count, hourly, since"

struct tabs tabs_load(struct txn *t, int64_t workload)
{
    struct cursor c =
        sql_query(t, "SELECT id, " COLUMNS " FROM tabs WHERE workload BETWEEN ? AND ?",
                  sql_int(workload), sql_int(workload == TABS_OF_ALL ? INT64_MAX : workload));
    struct tabs tabs = {0};
    for (size_t capacity = 0; cursor_next(&c); tabs.count++) {
        if (tabs.count == capacity) {
            capacity = MAX(2 * capacity, 4);
            tabs.items = mem_resize(tabs.items, tabs.count, capacity, sizeof *tabs.items);
        }
        read_tab(&c, &tabs.items[tabs.count]);
    }
    return tabs;
}

void tab_open(struct txn *t, const struct tab *tab)
{
    const struct allotment *given = &tab->given;
    sql_run(t, "INSERT INTO tabs (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            sql_int(tab->account), sql_int(tab->workload), sql_int(tab->position),
            sql_text(tab->pool), sql_int(given->is_spot), sql_text(given->machine_type),
            sql_int(given->size.millicpus), sql_int(given->size.memory_bytes),
            sql_text(given->accelerator), sql_int(given->accelerator_count), sql_int(tab->hourly),
            sql_int(tab->since_us));
}

void tab_save(struct txn *t, const struct tab *tab)
{
    sql_run(t, "UPDATE tabs SET hourly = ?, since = ? WHERE id = ?", sql_int(tab->hourly),
            sql_int(tab->since_us), sql_int(tab->id));
}

/* Budgets keep a running total, so that watching one costs the same however many jobs it covers. */
static void post(struct txn *t, int64_t account, int64_t day, struct charge c)
{
    sql_run(t,
            "INSERT INTO usage SELECT project, ?, id, ?, ?, ?, ?, ? FROM accounts WHERE id = ? "
            "ON CONFLICT DO UPDATE SET cost = cost + excluded.cost, "
            "replica_ms = replica_ms + excluded.replica_ms, cpu_ms = cpu_ms + excluded.cpu_ms, "
            "gib_ms = gib_ms + excluded.gib_ms, "
            "accelerator_ms = accelerator_ms + excluded.accelerator_ms",
            sql_int(day), sql_int(c.cost), sql_int(c.replica_ms), sql_int(c.cpu_ms),
            sql_int(c.gib_ms), sql_int(c.accelerator_ms), sql_int(account));
    if (c.cost)
        sql_run(t,
                "UPDATE budgets SET settled = settled + ?1 WHERE first_day <= ?2 AND ?2 < end_day "
                "AND id IN (SELECT budget FROM coverage WHERE account = ?3)",
                sql_int(c.cost), sql_int(day), sql_int(account));
}

static void charge_until(struct txn *t, struct tab *tab, int64_t time_us)
{
    int64_t earlier = MIN(tab->since_us, time_us), later = MAX(tab->since_us, time_us);
    if (!tab->since_us || earlier == later)
        return;
    for (int64_t day = earlier / DAY_US; day * DAY_US < later; day++) {
        struct days one = {day, day + 1};
        post(t, tab->account, day,
             charge_between(tab, within(one, tab->since_us), within(one, time_us)));
    }
    tab->since_us = time_us;
}

void tab_settle(struct txn *t, struct tab *tab, int64_t time_us)
{
    charge_until(t, tab, time_us);
    tab_save(t, tab);
}

void tab_close(struct txn *t, struct tab *tab, int64_t time_us)
{
    charge_until(t, tab, time_us);
    sql_run(t, "DELETE FROM tabs WHERE id = ?", sql_int(tab->id));
}
