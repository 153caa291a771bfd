/* The series store, against a twin that is a plain array. */
#include <math.h>

#include "base/rng.h"
#include "platform/db/resources.h"
#include "platform/db/series_chunk.h"
#include "support/scratch.h"
#include "support/test.h"

#define OWNER "projects/1/locations/here/customJobs/2"
#define TWIN_MAX 12000

struct points {
    struct series_point items[TWIN_MAX];
    size_t count;
};

struct fixture {
    struct db *db;
    struct txn *txn;
    struct rng rng;
    int64_t id;
    struct points twin, expected, got;
};

static int set_up(void **state)
{
    struct err err;
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_ok(folder_create(scratch_path("home").text, &err));
    assert_ok(f->db = db_open(scratch_path("home/db").text, &err));
    f->txn = db_begin_write(f->db);
    json_t *owner = json_pack("{ss}", "name", OWNER);
    assert_ok(resource_insert(f->txn, owner, &err));
    json_decref(owner);
    f->id = series_ensure(f->txn, OWNER, "loss");
    return 0;
}

static int tear_down(void **state)
{
    struct err err;
    struct fixture *f = *state;
    assert_ok(db_end(f->txn, true, &err));
    db_close(f->db);
    free(f);
    scratch_remove("home");
    return 0;
}

static bool collect(void *context, struct series_point point)
{
    struct points *p = context;
    p->items[p->count++] = point;
    return true;
}

static void assert_same(struct series_point a, struct series_point b)
{
    assert_int_equal(point_compare(&a, &b), 0);
}

static void assert_all_same(const struct points *a, const struct points *b)
{
    assert_int_equal(a->count, b->count);
    for (size_t i = 0; i < a->count; i++)
        assert_same(a->items[i], b->items[i]);
}

static bool holds(const struct series_point *points, size_t count, struct series_point point)
{
    for (size_t i = count; i-- > 0;)
        if (!point_compare(&points[i], &point))
            return true;
    return false;
}

enum habit { RISING, REPEATING, SCATTERED, EXTREME, HABIT_COUNT };

static struct series_point draw_point(struct fixture *f, enum habit habit)
{
    static const double odd[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 0, 1e308, 5e-324};
    static const int64_t ends[] = {INT64_MIN, INT64_MAX, 0, -1};
    struct rng *rng = &f->rng;
    struct series_point p =
        f->twin.count ? f->twin.items[f->twin.count - 1] : (struct series_point){0};
    p.step = habit == RISING      ? p.step + 1 + (int64_t)rng_below(rng, 2)
             : habit == REPEATING ? p.step + (int64_t)rng_below(rng, 4) - 1
             : habit == SCATTERED ? (int64_t)rng_below(rng, 3000) - 500
             : rng_below(rng, 9)  ? (int64_t)rng_next(rng)
                                  : ends[rng_below(rng, COUNT_OF(ends))];
    p.time_us =
        habit == EXTREME ? (int64_t)rng_next(rng) : p.time_us + (int64_t)rng_below(rng, 4) - 1;
    if (rng_below(rng, 500) == 0)
        p.value = odd[rng_below(rng, COUNT_OF(odd))];
    else if (rng_below(rng, 4))
        p.value = rng_below(rng, 2) ? rng_uniform(rng) : (float)rng_uniform(rng);
    return p;
}

static void append(struct fixture *f, enum habit habit)
{
    size_t first = f->twin.count, count = rng_below(&f->rng, rng_below(&f->rng, 3) ? 3 : 1500);
    for (size_t i = 0; i < count; i++)
        collect(&f->twin, draw_point(f, habit));
    series_append(f->txn, f->id, f->twin.items + first, count);
}

static void retry(struct fixture *f, enum habit habit)
{
    struct series_point sent[20];
    for (size_t i = 0; i < COUNT_OF(sent); i++) {
        sent[i] =
            f->twin.count && rng_below(&f->rng, 2)
                ? f->twin.items[f->twin.count - 1 - rng_below(&f->rng, i % 2 ? f->twin.count : 1)]
                : draw_point(f, habit);
        if (!holds(f->twin.items, f->twin.count, sent[i]))
            collect(&f->twin, sent[i]);
    }
    series_append_unseen(f->txn, f->id, sent, COUNT_OF(sent));
}

static int64_t draw_step(struct fixture *f)
{
    return f->twin.count ? f->twin.items[rng_below(&f->rng, f->twin.count)].step : 0;
}

static void go_back(struct fixture *f)
{
    int64_t step = draw_step(f);
    size_t kept = 0;
    for (size_t i = 0; i < f->twin.count; i++)
        if (f->twin.items[i].step < step)
            f->twin.items[kept++] = f->twin.items[i];
    f->twin.count = kept;
    series_rewind(f->txn, f->id, step);
}

static void check_history(struct fixture *f)
{
    size_t page = 1 + rng_below(&f->rng, 2000), count;
    f->got.count = 0;
    for (int64_t position = 0;
         (count = series_history(f->txn, f->id, &position, f->got.items + f->got.count, page));)
        f->got.count += count;
    assert_all_same(&f->got, &f->twin);
}

static void check_facts(struct fixture *f)
{
    struct series_facts facts = series_facts(f->txn, f->id);
    assert_int_equal(facts.count, f->twin.count);
    if (!f->twin.count)
        return;
    struct series_point latest = f->twin.items[0];
    double low = NAN, high = NAN;
    bool is_finite = true, is_ascending = true;
    for (const struct series_point *p = f->twin.items; p < f->twin.items + f->twin.count; p++) {
        if (p->step > latest.step || (p->step == latest.step && p->time_us >= latest.time_us))
            latest = *p;
        is_ascending &= p == f->twin.items || p->step > p[-1].step;
        is_finite &= isfinite(p->value) != 0;
        low = isfinite(p->value) ? fmin(low, p->value) : low;
        high = isfinite(p->value) ? fmax(high, p->value) : high;
    }
    assert_same(facts.latest, latest);
    require(isnan(low) ? isnan(facts.lowest.value)
                       : facts.lowest.value == low && facts.highest.value == high);
    assert_int_equal(facts.is_finite, is_finite);
    require(is_ascending || !facts.is_ascending);
}

/* The twin's points in the range, sorted by an insertion that keeps the order of arrival. */
static void expect(struct fixture *f, struct step_range range, bool hides_replaced)
{
    struct points *e = &f->expected;
    e->count = 0;
    for (const struct series_point *p = f->twin.items; p < f->twin.items + f->twin.count; p++) {
        if (p->step < range.first || p->step > range.last)
            continue;
        size_t at = e->count;
        while (at && e->items[at - 1].step > p->step)
            at--;
        if (hides_replaced && at && e->items[at - 1].step == p->step)
            at--;
        else
            memmove(e->items + at + 1, e->items + at, (e->count++ - at) * sizeof *p);
        e->items[at] = *p;
    }
}

static void check_walks(struct fixture *f, struct step_range range)
{
    expect(f, range, true);
    for (int descends = 0; descends < 2; descends++) {
        f->got.count = 0;
        series_walk(f->txn, f->id, range, descends, collect, &f->got);
        assert_int_equal(f->got.count, f->expected.count);
        for (size_t i = 0; i < f->got.count; i++)
            assert_same(f->got.items[descends ? f->got.count - 1 - i : i], f->expected.items[i]);
    }
}

/* Near each point, the chart has one as high and one as low, or one that is not finite either. */
static void check_spikes(const struct points *all, struct chart chart, uint64_t near_steps)
{
    for (const struct series_point *p = all->items; p < all->items + all->count; p++) {
        bool has_above = false, has_below = false, has_odd = false;
        for (const struct series_point *q = chart.points; q < chart.points + chart.count; q++) {
            if ((uint64_t)MAX(p->step, q->step) - (uint64_t)MIN(p->step, q->step) > near_steps)
                continue;
            has_above |= isfinite(q->value) && q->value >= p->value;
            has_below |= isfinite(q->value) && q->value <= p->value;
            has_odd |= !isfinite(q->value);
        }
        require(isfinite(p->value) ? has_above && has_below : has_odd);
    }
}

static void check_chart(struct fixture *f, struct chart_query query)
{
    const struct points *all = &f->expected;
    expect(f, query.range, query.hides_replaced);
    struct chart chart = series_chart(f->txn, f->id, query);
    assert_int_equal(chart.total, all->count);
    require(all->count > query.max_points ? chart.count <= query.max_points
                                          : chart.count == all->count);
    for (size_t i = 0; i < chart.count; i++) {
        require(holds(all->items, all->count, chart.points[i]));
        require(i == 0 || chart.points[i - 1].step <= chart.points[i].step);
    }
    if (all->count && query.max_points >= 5) {
        int64_t first = all->items[0].step, last = all->items[all->count - 1].step;
        require(chart.points[0].step == first && chart.points[chart.count - 1].step == last);
        check_spikes(all, chart, ((uint64_t)last - (uint64_t)first) / ((query.max_points - 2) / 3));
    }
    free(chart.points);
}

static void it_agrees_with_a_plain_array(void **state)
{
    struct fixture *f = *state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        enum habit habit = seed % HABIT_COUNT;
        f->rng = (struct rng){seed};
        f->twin.count = 0;
        f->id = series_ensure(f->txn, OWNER, path_format("%d", (int)seed).text);
        for (int turn = 0; turn < 24 && f->twin.count < 4000; turn++) {
            uint64_t choice = rng_below(&f->rng, 10);
            if (choice == 0)
                go_back(f);
            else
                (choice == 1 && seed >= 12 ? retry : append)(f, habit);
            check_facts(f);
        }
        check_history(f);
        for (int turn = 0; turn < 4; turn++) {
            int64_t a = draw_step(f), b = draw_step(f);
            struct step_range range =
                turn < 2 ? ALL_STEPS : (struct step_range){MIN(a, b), MAX(a, b)};
            if (turn % 2)
                check_walks(f, range);
            size_t max_points = 1 + rng_below(&f->rng, rng_below(&f->rng, 2) ? 12 : 200);
            check_chart(f, (struct chart_query){range, max_points, turn % 2});
        }
    }
}

static int64_t first_int(struct cursor c)
{
    return cursor_next(&c) ? cursor_int(&c, 0) : -1;
}

static void single_appends_pack_as_tightly_as_one_batch(void **state)
{
    struct fixture *f = *state;
    int64_t bulk = series_ensure(f->txn, OWNER, "bulk");
    for (int64_t i = 0; i < 3000; i++) {
        collect(&f->twin, (struct series_point){i, i * 1000, (float)rng_uniform(&f->rng)});
        series_append(f->txn, f->id, &f->twin.items[i], 1);
    }
    series_append(f->txn, bulk, f->twin.items, f->twin.count);
    assert_int_equal(first_int(sql_query(f->txn, "SELECT count(*) FROM series_chunks")), 8);
    assert_int_equal(
        first_int(sql_query(f->txn, "SELECT count(DISTINCT points) FROM series_chunks")), 4);
}

static void it_goes_with_its_owner(void **state)
{
    struct fixture *f = *state;
    series_append(f->txn, f->id, &(struct series_point){1, 2, 3}, 1);
    assert_string_equal(series_owner(f->txn, f->id), OWNER);
    resource_delete(f->txn, OWNER);
    assert_int_equal(series_find(f->txn, OWNER, "loss"), 0);
    assert_int_equal(series_facts(f->txn, f->id).count, 0);
    assert_int_equal(first_int(sql_query(f->txn, "SELECT count(*) FROM series_chunks")), 0);
}

/* These bytes are version 1, which every later release must read. */
static void stored_bytes_are_read_and_damage_is_reported(void **state)
{
    struct fixture *f = *state;
    struct err err;
    series_append(f->txn, f->id, &(struct series_point){0}, 1);
    sql_run(f->txn, "UPDATE series_chunks SET points = x'010714060000c03f000a019a9999999999b93f'");
    collect(&f->twin, (struct series_point){10, 3, 1.5});
    collect(&f->twin, (struct series_point){20, 6, 1.5});
    collect(&f->twin, (struct series_point){30, 8, 0.1});
    check_history(f);
    sql_run(f->txn, "UPDATE series_chunks SET points = x'010714'");
    assert_int_equal(series_history(f->txn, f->id, &(int64_t){0}, f->got.items, 9), 0);
    assert_fails(db_end(f->txn, true, &err), ERR_DATA_LOSS, "damaged series");
    f->txn = db_begin_write(f->db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_agrees_with_a_plain_array, set_up, tear_down),
        cmocka_unit_test_setup_teardown(single_appends_pack_as_tightly_as_one_batch, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(it_goes_with_its_owner, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stored_bytes_are_read_and_damage_is_reported, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
