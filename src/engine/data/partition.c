#include "engine/data/partition.h"

#include <math.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/number.h"
#include "base/rng.h"
#include "engine/data/ranks.h"
#include "engine/data/read/instant.h"

#define LEAST_STRATUM_ROWS 3
#define SHARED PARTITION_MAX_STRATA /* the stratum of the rows that have none of their own */

const char *const data_set_names[SET_COUNT] = {"training", "validation", "test"};

struct quota {
    uint64_t rows;
    uint64_t left[SET_COUNT];
};

/* A row is before a cut if it is earlier, or is one of the first `ties` at that very time. */
struct cut {
    double time;
    uint64_t ties;
};

/* What the column says of a row. With neither a set nor a quota, its time decides. */
struct verdict {
    bool is_valid;
    enum data_set set; /* or SET_COUNT */
    struct quota *quota;
    double time;
};

struct dealer {
    const struct partition_settings *settings;
    const struct partition_sink *sink;
    struct partition_counts *counts;
    struct table *table;
    uint32_t column;

    struct strset strata; /* checksums of the values, which may be long */
    struct quota quotas[SHARED + 1];
    enum date_order order;
    uint64_t legible[ORDER_COUNT]; /* rows, by the order in which they are read */
    struct ranks times;
    struct cut cuts[SET_COUNT - 1];
    struct rng rng;

    struct tally invalid;
    struct shown first_invalid;
    struct buf scratch;
};

static struct quota *stratum_of(struct dealer *d, struct slice text)
{
    text = text_normalise(text, &d->scratch);
    uint64_t checksum = checksum_of(text.data, text.size);
    struct slice key = {(const char *)&checksum, sizeof checksum};
    uint32_t index =
        d->strata.count < SHARED ? strset_add(&d->strata, key) : strset_find(&d->strata, key);
    return &d->quotas[index == STRSET_NONE ? SHARED : index];
}

/* Vertex AI's reference has the first spellings, and its guide to tables the second. */
static enum data_set set_named(struct slice word)
{
    static const char *const verbs[SET_COUNT] = {"train", "validate", "test"};
    enum data_set set = SET_TRAINING;
    while (set < SET_COUNT && !slice_is_word(word, data_set_names[set]) &&
           !slice_is_word(word, verbs[set]))
        set++;
    return set;
}

static struct verdict judge(struct dealer *d, const struct sheet *sheet)
{
    struct verdict v = {true, SET_COUNT, &d->quotas[SHARED]};
    if (d->settings->method == PARTITION_RANDOM)
        return v;
    struct slice text = slice_trim(sheet->cells[d->column].text);
    if (d->settings->method == PARTITION_STRATIFIED) {
        v.quota = stratum_of(d, text);
    } else if (d->settings->method == PARTITION_TIMESTAMP) {
        v.quota = NULL;
        v.is_valid = instant_parse(text, d->order, &v.time);
    } else if (!slice_is_word(text, "unassigned")) {
        v.quota = NULL;
        v.set = set_named(text);
        v.is_valid = v.set != SET_COUNT;
    }
    return v;
}

static bool count_row(void *context, const struct sheet *sheet, struct err *err)
{
    struct dealer *d = context;
    struct verdict v = judge(d, sheet);
    if (v.quota)
        v.quota->rows++;
    else if (!v.is_valid && tally_add(&d->invalid, sheet->place))
        d->first_invalid = text_shown(sheet->cells[d->column].text);
    else if (v.is_valid && v.set == SET_COUNT)
        return ranks_add(&d->times, v.time, err);
    return true;
}

static bool report_invalid(const struct dealer *d, uint64_t rows, struct err *err)
{
    if (d->invalid.count == 0)
        return true;
    err_format(err, ERR_INVALID_ARGUMENT,
               "in %s of %s rows, the column \"%s\" does not hold %s; the first has \"%s\", "
               "at " PLACE_FORMAT,
               number_with_commas(d->invalid.count).text, number_with_commas(rows).text,
               text_shown(slice_of(d->settings->column)).text,
               d->settings->method == PARTITION_TIMESTAMP
                   ? "a time such as 2024-03-01 or 2024-03-01T12:00:00Z"
                   : "training, validation, test or unassigned",
               d->first_invalid.text, PLACE_ARGS(d->invalid.first));
    if (d->invalid.count == rows)
        return false;
    log_warning("%s; those rows are left out", err->message);
    d->counts->left_out = d->invalid.count;
    return true;
}

/* Rounding the running totals, not each share, keeps the errors from adding up. */
static void share_out(struct quota *quotas, size_t count, const double *fractions)
{
    enum data_set first = SET_TRAINING; /* takes what the others leave, and a row at least */
    while (first < SET_TEST && fractions[first] == 0)
        first++;
    uint64_t seen = 0, given[SET_COUNT] = {0};
    for (struct quota *q = quotas; q < quotas + count; q++) {
        seen += q->rows;
        q->left[first] = q->rows;
        for (enum data_set set = SET_TEST; set > first && q->rows; set--) {
            uint64_t due = (uint64_t)llround(fractions[set] * (double)seen);
            q->left[set] = MIN(due - given[set], q->left[first] - 1);
            q->left[first] -= q->left[set];
            given[set] += q->left[set];
        }
    }
}

static bool find_cuts(struct dealer *d, struct err *err)
{
    struct quota all = {d->times.count};
    share_out(&all, 1, d->settings->fractions);
    uint64_t rank = 0;
    for (size_t i = 0; i < COUNT_OF(d->cuts); i++) {
        struct cut *cut = &d->cuts[i];
        rank += all.left[i];
        cut->time = INFINITY;
        if (rank < all.rows && !ranks_select(&d->times, rank, &cut->time, &cut->ties, err))
            return false;
    }
    return true;
}

static bool try_orders(void *context, const struct sheet *sheet, struct err *err)
{
    struct dealer *d = context;
    double time;
    for (enum date_order order = 0; order < ORDER_COUNT; order++)
        d->legible[order] += instant_parse(sheet->cells[d->column].text, order, &time);
    return true;
}

/* The order in which more rows are dates. It costs a pass, if the first values need an order. */
static bool settle_order(struct dealer *d, const struct strset *first_values, struct err *err)
{
    const struct slice *doubtful = first_values->items, *end = doubtful + first_values->count;
    double time;
    while (doubtful < end && (instant_parse(*doubtful, ORDER_UNKNOWN, &time) ||
                              (!instant_parse(*doubtful, ORDER_DAY_FIRST, &time) &&
                               !instant_parse(*doubtful, ORDER_MONTH_FIRST, &time))))
        doubtful++;
    if (doubtful == end)
        return true;
    if (!table_read(d->table, try_orders, d, err))
        return false;
    uint64_t by_day = d->legible[ORDER_DAY_FIRST], by_month = d->legible[ORDER_MONTH_FIRST];
    d->order = by_day > by_month ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
    return by_day != by_month ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "nothing in the column \"%s\" says whether %s has the day or the month first; "
                   "write the dates with the year first",
                   text_shown(slice_of(d->settings->column)).text, text_shown(*doubtful).text);
}

static bool count_rows(struct dealer *d, const struct survey *survey, struct err *err)
{
    const struct partition_settings *s = d->settings;
    if (s->method == PARTITION_RANDOM) {
        d->quotas[SHARED].rows = survey->rows;
        return true;
    }
    return table_require_column(d->table, slice_of(s->column), &d->column, err) &&
           (s->method != PARTITION_TIMESTAMP || survey->columns[d->column].values.count == 0 ||
            settle_order(d, &survey->columns[d->column].values, err)) &&
           table_read(d->table, count_row, d, err) && report_invalid(d, survey->rows, err);
}

static bool plan(struct dealer *d, struct err *err)
{
    const struct partition_settings *s = d->settings;
    for (struct quota *q = d->quotas; q < d->quotas + SHARED; q++) {
        if (q->rows < LEAST_STRATUM_ROWS) {
            d->quotas[SHARED].rows += q->rows;
            q->rows = 0;
        }
    }
    share_out(d->quotas, COUNT_OF(d->quotas), s->fractions);
    return s->method != PARTITION_TIMESTAMP || find_cuts(d, err);
}

/* Every way to fill the quota is equally likely (Knuth, TAOCP 3.4.2, algorithm S). Gives SET_COUNT
 * once it is full. */
static enum data_set draw(struct dealer *d, struct quota *q)
{
    q = q->rows ? q : &d->quotas[SHARED];
    uint64_t pick =
        rng_below(&d->rng, q->left[SET_TRAINING] + q->left[SET_VALIDATION] + q->left[SET_TEST]);
    enum data_set set = SET_TRAINING;
    while (set < SET_COUNT && pick >= q->left[set])
        pick -= q->left[set++];
    if (set < SET_COUNT)
        q->left[set]--;
    return set;
}

static enum data_set set_at(struct dealer *d, double time)
{
    enum data_set set = SET_TRAINING;
    for (struct cut *cut = d->cuts; cut < d->cuts + COUNT_OF(d->cuts); cut++) {
        if (time == cut->time && cut->ties)
            cut->ties--;
        else if (time >= cut->time)
            set++;
    }
    return set;
}

static bool fail_changed(const struct dealer *d, struct err *err)
{
    return err_set(err, ERR_FAILED_PRECONDITION, "%s changed while it was being read",
                   d->table->source.name);
}

static bool deal_row(void *context, const struct sheet *sheet, struct err *err)
{
    struct dealer *d = context;
    struct verdict v = judge(d, sheet);
    if (!v.is_valid)
        return true;
    if (v.set == SET_COUNT)
        v.set = v.quota ? draw(d, v.quota) : set_at(d, v.time);
    if (v.set == SET_COUNT)
        return fail_changed(d, err);
    d->counts->rows[v.set]++;
    return d->sink->take(d->sink->context, sheet, v.set, err);
}

bool partition_table(const struct survey *survey, const struct partition_settings *settings,
                     const struct partition_sink *sink, struct partition_counts *counts,
                     struct err *err)
{
    *counts = (struct partition_counts){0};
    if (survey->rows == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s has no rows of data",
                       survey->table->source.name);
    struct dealer *d = NEW(struct dealer);
    d->settings = settings;
    d->sink = sink;
    d->counts = counts;
    d->table = survey->table;
    d->rng = rng_stream(settings->seed, RNG_PARTITION, 0);
    d->scratch = VOCABULARY_SCRATCH;
    bool ok = count_rows(d, survey, err) && plan(d, err) && table_read(d->table, deal_row, d, err);
    uint64_t seen = counts->left_out;
    for (size_t set = 0; set < SET_COUNT; set++)
        seen += counts->rows[set];
    ok = ok && (seen == survey->rows || fail_changed(d, err));
    strset_fini(&d->strata);
    ranks_fini(&d->times);
    buf_fini(&d->scratch);
    free(d);
    return ok;
}
