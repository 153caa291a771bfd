/* MLflow's filters and orderings, from their text to rows. What is accepted must run as SQL. A
 * filter may only leave rows out, and an ordering only move them. */
#include <assert.h>

#include "support/scratch.h"
#include "support/tracking_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_subsequence(const char *part, const char *whole)
{
    for (; *whole; whole++)
        part += *part == *whole;
    return !*part;
}

static void try_kind(struct tracking_rig *rig, enum tracked_kind kind, struct slice text)
{
    struct err err;
    struct search plain = {{kind, &rig->arena}}, filtered = plain, ordered = plain;
    const char *all = tracking_rig_find(rig, &plain);
    if (criteria_add_filter(&filtered.criteria, text, &err))
        assert(is_subsequence(tracking_rig_find(rig, &filtered), all));
    if (criteria_add_ordering(&ordered.criteria, text, &err))
        assert(strspn(all, tracking_rig_find(rig, &ordered)) == strlen(all));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct tracking_rig rig;
    struct err err;
    if (!rig.db) {
        tracking_rig_open(&rig, scratch_path("db").text);
        tracking_rig_fill(&rig);
    } else {
        rig.tracker.txn = db_begin_read(rig.db);
    }
    for (enum tracked_kind kind = TRACKED_EXPERIMENT; kind <= TRACKED_MODEL; kind++)
        try_kind(&rig, kind, (struct slice){(const char *)data, size});
    bool ok = db_end(rig.tracker.txn, true, &err);
    assert(ok);
    arena_fini(&rig.arena);
    rig.arena = (struct arena){0};
    return 0;
}
