/* series.h: numbers logged against steps, such as a loss. Tensorboard time series, MLflow's metric
 * histories and jobs' metrics all lie here.
 *
 *     int64_t id = series_ensure(t, job_name, "loss");
 *     series_append(t, id, &(struct series_point){step, timestamp_now(), loss}, 1);
 *
 * A series keeps every point to the bit, in the order of arrival: NaN, infinities, and repeated or
 * falling steps too. It belongs to a resource (resources.h), and is deleted with it. An id is never
 * used twice, and 0 reads as a series with no points.
 *
 * Failures, damage among them, stick to the transaction (db.h). */
#pragma once
#include "platform/db/db.h"

struct series_point {
    int64_t step, time_us;
    double value;
};

struct step_range {
    int64_t first, last; /* both are included */
};

#define ALL_STEPS ((struct step_range){INT64_MIN, INT64_MAX})

int64_t series_ensure(struct txn *t, const char *owner, const char *key); /* `owner` must exist */
int64_t series_find(struct txn *t, const char *owner, const char *key);   /* or 0 */
struct cursor series_list(struct txn *t, const char *owner); /* rows of id and key, by key */

/* The name of its owner, until the next call, or NULL if there is no such series. */
const char *series_owner(struct txn *t, int64_t id);
int64_t series_bytes_below(struct txn *t, const char *name); /* of the resources below that one */

void series_append(struct txn *t, int64_t id, const struct series_point *points, size_t count);
/* Leaves out each point that equals an earlier one in step, time and value, so that a client's
 * retry adds nothing. */
void series_append_unseen(struct txn *t, int64_t id, const struct series_point *points,
                          size_t count);
/* Forgets the points at that step and later, for a run that went back to a checkpoint. */
void series_rewind(struct txn *t, int64_t id, int64_t step);

struct series_facts {
    int64_t count; /* while it is 0, so is all the rest */
    /* By step, then by time, and then by arrival. */
    struct series_point earliest, latest;
    /* Of the finite values. They are NaN if there is none. */
    struct series_point lowest, highest;
    int64_t high_time_us;
    bool is_ascending; /* each step has been greater than the one before */
    bool is_finite;    /* every value is */
};

struct series_facts series_facts(struct txn *t, int64_t id); /* reads one row */

/* Up to `capacity` points in the order of arrival. `*position` is 0 at first, and moves past them.
 * Returns how many there were. */
size_t series_history(struct txn *t, int64_t id, int64_t *position, struct series_point *out,
                      size_t capacity);

/* Calls `visit` in order of step, with the point of each step that arrived last, until it returns
 * false. `visit` must not read a series. */
void series_walk(struct txn *t, int64_t id, struct step_range range, bool descends,
                 bool (*visit)(void *context, struct series_point point), void *context);

struct chart_query {
    struct step_range range;
    size_t max_points;   /* 1 to CHART_MAX_POINTS */
    bool hides_replaced; /* sees only the points that series_walk does */
};

#define CHART_MAX_POINTS ((size_t)100000)

struct chart {
    struct series_point *points; /* new, in order of step and time */
    size_t count;
    int64_t total; /* how many points they stand for */
};

/* All the points in the range, if they fit. Otherwise the range is cut into equal spans, and each
 * gives its lowest and highest value and one that is not finite, so no spike is lost. The earliest
 * and the latest point are kept too. */
struct chart series_chart(struct txn *t, int64_t id, struct chart_query query);
