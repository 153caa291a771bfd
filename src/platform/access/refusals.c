#include "platform/access/refusals.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/strset.h"
#include "base/timestamp.h"

#define SAVES_PER_SECOND 5

struct entry {
    struct audit_tally tally;
    int64_t id_once_committed;
    bool unsaved;
};

/* What has been counted since `start_us`. */
struct period {
    int64_t start_us;
    struct strset keys, callers;
    struct entry *entries;  /* one for each key */
    uint32_t *entry_counts; /* one for each caller */
    struct arena texts;
};

struct refusals {
    pthread_mutex_t lock;
    struct period period;
    atomic_bool unsaved;
    bool failing;
    int64_t second;
    unsigned saves; /* in that second */
};

static void period_restart(struct period *p, int64_t now_us)
{
    strset_fini(&p->keys);
    strset_fini(&p->callers);
    free(p->entries);
    free(p->entry_counts);
    arena_fini(&p->texts);
    *p = (struct period){.start_us = now_us};
}

struct refusals *refusals_new(void)
{
    struct refusals *refusals = NEW(struct refusals);
    pthread_mutex_init(&refusals->lock, NULL);
    return refusals;
}

void refusals_free(struct refusals *refusals)
{
    if (!refusals)
        return;
    period_restart(&refusals->period, 0);
    pthread_mutex_destroy(&refusals->lock);
    free(refusals);
}

/* Makes room for an element at `index`, in an array that has held just those before it. */
static void *extend(void *array, uint32_t index, size_t size)
{
    bool is_full = (index & (index - 1)) == 0;
    return is_full ? mem_resize(array, index, index ? 2 * (size_t)index : 1, size) : array;
}

/* The entry for a clean record. One that is missing is added if `may_add`, and otherwise NULL. */
static struct entry *find_entry(struct period *p, const struct audit_record *r, bool may_add)
{
    struct buf key = BUF_WITH_LIMIT(MIB);
    buf_printf(&key, "%lld\n%s\n%s\n%s\n%s\n%s\n%s", (long long)r->credential_id, r->caller,
               r->peer, r->permission, r->resource, r->project, r->reason);
    uint32_t index = strset_find(&p->keys, buf_slice(&key));
    if (index == STRSET_NONE && may_add) {
        index = strset_add(&p->keys, buf_slice(&key));
        p->entries = extend(p->entries, index, sizeof *p->entries);
        p->entries[index].tally.record = audit_clean(&p->texts, r);
    }
    buf_fini(&key);
    return index == STRSET_NONE ? NULL : &p->entries[index];
}

static void count(struct period *p, const struct audit_record *record, int64_t now_us)
{
    uint32_t known = p->callers.count, caller = strset_add(&p->callers, slice_of(record->caller));
    if (caller == known)
        p->entry_counts = extend(p->entry_counts, caller, sizeof *p->entry_counts);

    struct entry *entry = find_entry(p, record, p->entry_counts[caller] < REFUSALS_PER_CALLER);
    if (!entry) {
        const char *reason = "more refusals, too many to list one by one";
        entry = find_entry(p, &(struct audit_record){record->caller, 0, "", "", "", "", "", reason},
                           true);
    }
    if (entry->tally.count++ == 0) {
        entry->tally.first_time_us = now_us;
        p->entry_counts[caller]++;
    }
    entry->tally.last_time_us = now_us;
    entry->unsaved = true;
}

static void save(struct refusals *refusals, struct db *db)
{
    if (!refusals->unsaved)
        return;
    struct entry *entries = refusals->period.entries, *end = entries + refusals->period.keys.count;
    struct txn *t = db_begin_write(db);
    for (struct entry *e = entries; e < end; e++)
        e->id_once_committed = e->unsaved ? audit_put_refusal(t, &e->tally) : e->tally.id;

    struct err err;
    bool saved = db_end(t, true, &err);
    for (struct entry *e = entries; saved && e < end; e++) {
        e->tally.id = e->id_once_committed;
        e->unsaved = false;
    }
    if (!saved && !refusals->failing)
        log_warning("Refusals are kept in memory until they can be audited: %s", err.message);
    refusals->unsaved = refusals->failing = !saved;
}

static bool may_save(struct refusals *refusals, int64_t now_us)
{
    /* Threads read the clock before they queue for the lock, so it may seem to step back. */
    int64_t second = now_us / SECOND_US;
    if (second != refusals->second && second != refusals->second - 1) {
        refusals->second = second;
        refusals->saves = 0;
    }
    return refusals->saves++ < SAVES_PER_SECOND;
}

void refusals_add(struct refusals *refusals, struct db *db, const struct audit_record *record,
                  int64_t now_us)
{
    struct arena scratch = {0};
    struct audit_record clean = audit_clean(&scratch, record);
    pthread_mutex_lock(&refusals->lock);
    bool is_over = llabs(now_us - refusals->period.start_us) >= REFUSALS_PERIOD_US;
    if (is_over && !refusals->failing)
        save(refusals, db);
    if (is_over && !refusals->unsaved)
        period_restart(&refusals->period, now_us);
    count(&refusals->period, &clean, now_us);
    refusals->unsaved = true;
    if (may_save(refusals, now_us))
        save(refusals, db);
    pthread_mutex_unlock(&refusals->lock);
    arena_fini(&scratch);
}

void refusals_save(struct refusals *refusals, struct db *db)
{
    pthread_mutex_lock(&refusals->lock);
    save(refusals, db);
    pthread_mutex_unlock(&refusals->lock);
}

void refusals_catch_up(struct refusals *refusals, struct db *db, int64_t now_us)
{
    if (!refusals->unsaved || pthread_mutex_trylock(&refusals->lock) != 0)
        return;
    if (may_save(refusals, now_us))
        save(refusals, db);
    pthread_mutex_unlock(&refusals->lock);
}
