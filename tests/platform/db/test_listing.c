/* Lists of resources: random filters and orders against a plain evaluator, and the work per page.
 */
#include "base/rng.h"
#include "base/timestamp.h"
#include "platform/api/rpc/selectors.h"
#include "platform/db/connection.h"
#include "platform/db/resources.h"
#include "platform/db/resources_list.h"
#include "support/scratch.h"
#include "support/sql_steps.h"
#include "support/test.h"

#define JOBS 60
#define ROUNDS 600
#define MANY 60000 /* to walk them all takes over 4 steps each */
#define COLLECTION "projects/1/locations/-/customJobs"

#define PICK(rng, array) ((array)[rng_below(rng, COUNT_OF(array))])

static const char *const words[] = {"", "a", "ab", "abc", "b", "Ab", "a*", "é", "a?", "%", "it's"};
static const char *const patterns[] = {"*", "a*", "*b*", "a*c", "é*", "a?*", "[a]*"};
static const char *const states[] = {"JOB_STATE_UNSPECIFIED", "JOB_STATE_RUNNING",
                                     "JOB_STATE_FAILED", "JOB_STATE_SUCCEEDED"};
static const char *const regions[] = {"us", "us-east", "lab"};
static const char *const comparators[] = {"=", "!=", "<", "<=", ">", ">="};

/* What the evaluator knows of a stored job. NULL and 0 are absent. */
struct job {
    const char *region, *display_name, *state, *label, *args[2];
    int64_t created, updated, started, replicas;
    bool disables_retries;
};

struct fixture {
    struct db *db;
    struct txn *txn;
    struct rng rng;
    struct job jobs[JOBS];
};

static int set_up(void **state)
{
    struct err err;
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_ok(folder_create(scratch_path("home").text, &err));
    assert_ok(f->db = db_open(scratch_path("home/db").text, &err));
    f->txn = db_begin_write(f->db);
    return 0;
}

static int tear_down(void **state)
{
    struct err err = {0};
    struct fixture *f = *state;
    assert_false(db_end(f->txn, false, &err));
    assert_string_equal(err.message, ""); /* no statement has failed */
    db_close(f->db);
    free(f);
    scratch_remove("home");
    return 0;
}

static int64_t time_in(const json_t *resource, const char *key)
{
    int64_t time_us;
    require(timestamp_parse(slice_of(json_get_string(resource, key)), &time_us));
    return time_us;
}

/* Gives the job new random fields, and stores it. */
static void store_job(struct fixture *f, size_t id, bool is_new)
{
    struct rng *rng = &f->rng;
    struct job *job = &f->jobs[id];
    *job = (struct job){is_new ? PICK(rng, regions) : job->region};
    job->display_name = PICK(rng, words);
    job->state = PICK(rng, states);
    job->label = rng_below(rng, 3) ? PICK(rng, words) : NULL;
    for (size_t i = 0; i < 2; i++)
        job->args[i] = rng_below(rng, 3) ? PICK(rng, words) : NULL;
    job->started = (int64_t)rng_below(rng, 4) * SECOND_US;
    job->replicas = (int64_t)rng_below(rng, 3) * 6;
    job->disables_retries = rng_below(rng, 2);

    struct timestamp_text started = timestamp_format(job->started);
    json_t *resource = json_pack(
        "{so ss* ss* s{ss*} ss* s{s[{s{s[s*]}} {so* s{s[s*]}}] s{so*}}}", "name",
        json_sprintf("projects/1/locations/%s/customJobs/%zu", job->region, id), "displayName",
        *job->display_name ? job->display_name : NULL, "state",
        job->state == states[0] ? NULL : job->state, "labels", "k", job->label, "startTime",
        job->started ? started.text : NULL, "jobSpec", "workerPoolSpecs", "containerSpec", "args",
        job->args[0], "replicaCount", job->replicas ? json_sprintf("%d", (int)job->replicas) : NULL,
        "containerSpec", "args", job->args[1], "scheduling", "disableRetries",
        job->disables_retries ? json_true() : NULL);
    struct err err;
    assert_ok((is_new ? resource_insert : resource_update)(f->txn, resource, &err));
    job->created = time_in(resource, "createTime");
    job->updated = time_in(resource, "updateTime");
    json_decref(resource);
}

static bool holds(size_t comparator, int64_t order)
{
    return (bool[]){!order, order, order<0, order <= 0, order> 0, order >= 0}[comparator];
}

/* A random test of text. */
struct text_test {
    size_t comparator; /* past the last is ":" */
    const char *value;
    bool is_pattern;
};

static struct text_test write_text_test(struct rng *rng, const char *path, struct buf *text)
{
    struct text_test test = {.is_pattern = rng_below(rng, 3) == 0};
    test.comparator = test.is_pattern ? PICK(rng, ((size_t[]){0, 1, 6})) : rng_below(rng, 7);
    test.value = test.is_pattern ? PICK(rng, patterns) : PICK(rng, words);
    buf_printf(text, "%s%s\"", path, test.comparator < 6 ? comparators[test.comparator] : ":");
    for (const char *c = test.value; *c; c++)
        buf_printf(text, "%s%c", *c == '*' && !test.is_pattern ? "\\" : "", *c);
    buf_add_char(text, '"');
    return test;
}

static bool matches(const char *pattern, const char *text)
{
    if (*pattern == '*')
        return matches(pattern + 1, text) || (*text && matches(pattern, text + 1));
    return *pattern == *text && (!*text || matches(pattern + 1, text + 1));
}

static bool passes(const struct text_test *test, const char *stored, bool is_whole)
{
    if (!stored)
        return false;
    if (test->is_pattern)
        return matches(test->value, stored) == (test->comparator != 1);
    if (test->comparator == 6)
        return is_whole ? strcmp(stored, test->value) == 0 : strstr(stored, test->value) != NULL;
    return holds(test->comparator, strcmp(stored, test->value));
}

#define JOBS_WHERE(condition)                                                                      \
    for (const struct job *job = f->jobs; job < f->jobs + JOBS; job++)                             \
    selected |= (uint64_t)(condition) << (job - f->jobs)

/* These append random filters, and return the set of jobs that they should select. */

static uint64_t write_test(struct fixture *f, struct buf *text)
{
    struct rng *rng = &f->rng;
    const struct job *other = &PICK(rng, f->jobs);
    size_t order = rng_below(rng, 6), equality = order % 2;
    struct text_test test;
    uint64_t selected = 0;
    switch (rng_below(rng, 10)) {
    case 0:
        test = write_text_test(rng, "display_name", text);
        JOBS_WHERE(passes(&test, job->display_name, false));
        return selected;
    case 1:
        test = write_text_test(rng, "labels.k", text);
        JOBS_WHERE(passes(&test, job->label, true));
        return selected;
    case 2:
        test = write_text_test(rng, "job_spec.workerPoolSpecs.container_spec.args", text);
        JOBS_WHERE(passes(&test, job->args[0], true) || passes(&test, job->args[1], true));
        return selected;
    case 3:
        buf_printf(text, "state %s %s", comparators[equality], other->state);
        JOBS_WHERE(holds(equality, job->state != other->state));
        return selected;
    case 4:
        buf_printf(text, "createTime%s%s", comparators[order],
                   timestamp_format(other->created).text);
        JOBS_WHERE(holds(order, job->created - other->created));
        return selected;
    case 5:
        buf_printf(text, "update_time%s'%s'", comparators[order],
                   timestamp_format(other->updated).text);
        JOBS_WHERE(holds(order, job->updated - other->updated));
        return selected;
    case 6:
        buf_printf(text, "start_time%s1970-01-01T01:00:02+01:00", comparators[order]);
        JOBS_WHERE(job->started && holds(order, job->started - 2 * SECOND_US));
        return selected;
    case 7: /* the first pool has no count, which is 0 */
        buf_printf(text, "job_spec.worker_pool_specs.replica_count%s6", comparators[order]);
        JOBS_WHERE(holds(order, -6) || holds(order, job->replicas - 6));
        return selected;
    case 8:
        buf_printf(text, "job_spec.scheduling.disable_retries%sfalse", comparators[equality]);
        JOBS_WHERE(holds(equality, job->disables_retries));
        return selected;
    default:
        buf_printf(text, "%s",
                   (const char *[]){"labels.k:*", "labels:k", "start_time:*"}[order / 2]);
        JOBS_WHERE(order / 2 < 2 ? job->label != NULL : job->started != 0);
        return selected;
    }
}

static uint64_t write_filter(struct fixture *f, struct buf *text, unsigned depth)
{
    uint64_t all = UINT64_MAX;
    for (uint64_t factors = 1 + rng_below(&f->rng, 2); factors--;) {
        uint64_t any = 0;
        for (uint64_t terms = 1 + rng_below(&f->rng, 2); terms--;) {
            uint64_t negation = rng_below(&f->rng, 8);
            bool nests = depth && rng_below(&f->rng, 3) == 0;
            buf_printf(text, "%s%s", negation > 1 ? "" : negation ? "NOT " : "-", nests ? "(" : "");
            uint64_t term = nests ? write_filter(f, text, depth - 1) : write_test(f, text);
            any |= negation > 1 ? term : ~term;
            buf_printf(text, "%s%s", nests ? ")" : "", terms ? " OR " : "");
        }
        all &= any;
        buf_printf(text, "%s", !factors ? "" : rng_below(&f->rng, 2) ? " AND " : " ");
    }
    return all;
}

static bool comes_before(const struct job *a, const struct job *b,
                         const struct listing_order *order)
{
    bool descends = true;
    for (size_t i = 0; i < order->count; i++) {
        int64_t by[] = {a->created - b->created, a->updated - b->updated,
                        strcmp(a->display_name, b->display_name)};
        descends = order->keys[i].descends;
        if (by[order->keys[i].key])
            return (by[order->keys[i].key] < 0) != descends;
    }
    return a != b && (a->created < b->created) != descends;
}

static struct listing listing_of(struct arena *arena, const char *filter_text, const char *order)
{
    struct err err;
    struct filter *filter;
    const struct message_type *type =
        message_type_find(SLICE("google.cloud.aiplatform.v1.CustomJob"));
    assert_ok(selectors_parse(arena, type, NULL, filter_text, &filter, &err));
    struct listing listing = {COLLECTION, .filter = filter, .max_count = 100, .max_bytes = MIB};
    assert_ok(listing_order_parse(order, &listing.order, &err));
    return listing;
}

/* Reads every page, checks that the jobs rise strictly in order, and returns their set. */
static uint64_t read_all(struct fixture *f, struct listing listing)
{
    struct err err;
    uint64_t found = 0;
    const struct job *last = NULL;
    struct page page, previous = {0};
    do {
        listing.after = previous.next;
        assert_ok(resource_list(f->txn, &listing, &page, &err));
        require(json_array_size(page.items) <= listing.max_count);
        require(json_array_size(page.items) > 0 || !listing.after);
        for (size_t i = 0; i < json_array_size(page.items); i++) {
            const char *name = json_get_string(json_array_get(page.items, i), "name");
            long id = strtol(strrchr(name, '/') + 1, NULL, 10);
            require(!last || comes_before(last, &f->jobs[id], &listing.order));
            last = &f->jobs[id];
            found |= UINT64_C(1) << id;
        }
        connection_end_cursors(f->txn); /* as the end of a request's transaction would */
        page_fini(&previous);
        previous = page;
    } while (page.next);
    page_fini(&page);
    return found;
}

static void random_lists_agree_with_a_plain_evaluator(void **state)
{
    static const char *const orders[] = {"",
                                         "create_time",
                                         "update_time",
                                         "updateTime desc",
                                         "display_name",
                                         "display_name DESC",
                                         "display_name desc, update_time",
                                         "display_name,create_time desc, update_time"};
    struct fixture *f = *state;
    for (size_t id = 0; id < JOBS; id++)
        store_job(f, id, true);
    for (int round = 0; round < ROUNDS; round++) {
        store_job(f, rng_below(&f->rng, JOBS), false);
        struct arena arena = {0};
        struct buf text = BUF_WITH_LIMIT(FILTER_MAX_BYTES);
        uint64_t expected = write_filter(f, &text, 3), selected = 0;
        struct listing listing = listing_of(&arena, buf_string(&text), PICK(&f->rng, orders));
        listing.location = rng_below(&f->rng, 3) ? NULL : PICK(&f->rng, regions);
        listing.few = PICK(&f->rng, ((int64_t[]){0, 1, 1, 10}));
        listing.max_count = 1 + rng_below(&f->rng, 30);
        listing.max_bytes = rng_below(&f->rng, 10) ? MIB : rng_below(&f->rng, 2000);
        JOBS_WHERE(!listing.location || listing.location == job->region);
        if (read_all(f, listing) != (expected & selected))
            fail_with("round %d selects the wrong jobs: %s", round, buf_string(&text));
        buf_fini(&text);
        arena_fini(&arena);
    }
}

/* SQLite's parser and its expressions have limits of their own, which ours must keep within. */
static void the_largest_filters_compile(void **state)
{
    static const char test[] = "-job_spec.worker_pool_specs.container_spec.env.value:x";
    struct fixture *f = *state;
    store_job(f, 0, true);
    struct buf text = BUF_WITH_LIMIT(FILTER_MAX_BYTES);
    for (int i = 0; i < FILTER_MAX_TESTS - 2 * FILTER_MAX_DEPTH - 3; i++)
        buf_printf(&text, "%s ", test);
    for (int i = 0; i <= FILTER_MAX_DEPTH; i++)
        buf_printf(&text, "%s %s OR %s", test, test, i < FILTER_MAX_DEPTH ? "(" : "");
    buf_printf(&text, "job_spec.worker_pool_specs.container_spec.env.value:y%.*s", FILTER_MAX_DEPTH,
               "))))))))))))))))");
    struct arena arena = {0};
    assert_int_equal(read_all(f, listing_of(&arena, buf_string(&text), "")), 1);
    arena_fini(&arena);
    buf_fini(&text);
}

/* Job number i is made at time i. Half have one name, and the oldest tenth a label and a state. */
static void store_many(struct txn *t)
{
    sql_run(t, "INSERT INTO collections VALUES (1, '" COLLECTION "')");
    sql_run(t,
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO resources SELECT i, i, '{}' FROM n",
            sql_int(MANY));
    sql_run(t,
            "INSERT INTO listings SELECT i, 1, iif(i % 500, 'us', 'lab'), i * 7919 % ?1, "
            "iif(i <= ?1 / 10, 'JOB_STATE_FAILED', 'JOB_STATE_SUCCEEDED'), "
            "iif(i % 2, 'nightly', 'run-' || i) FROM (SELECT create_time AS i FROM resources)",
            sql_int(MANY));
    sql_run(t, "INSERT INTO labels SELECT create_time, 'era', 'old', 1 FROM listings "
               "WHERE state = 'JOB_STATE_FAILED'");
    sql_run(t, "INSERT INTO labels VALUES (5, 'rare', 'yes', 1)");
}

static void a_page_reads_little_of_a_large_collection(void **state)
{
    static const struct {
        const char *location, *filter, *order, *after;
        size_t count;
    } cases[] = {
        {NULL, "", "", NULL, 100},
        {"us", "", "", "[500, 0, \"\"]", 100},
        {"lab", "", "display_name", NULL, 100},
        {"none", "", "", NULL, 0},
        {"us", "display_name=run-10", "", NULL, 1},
        {"us", "display_name=run-1234*", "update_time", NULL, 6},
        {"us", "display_name=nightly", "", "[500, 0, \"\"]", 100},
        {"us", "state=JOB_STATE_FAILED", "", NULL, 100},
        {NULL, "state=JOB_STATE_FAILED", "update_time desc", NULL, 100},
        {NULL, "state=JOB_STATE_RUNNING OR state=JOB_STATE_QUEUED", "", NULL, 0},
        {NULL, "state!=JOB_STATE_FAILED -state=JOB_STATE_SUCCEEDED", "", NULL, 0},
        {"us", "labels.era=old", "", NULL, 100},
        {"us", "labels.era:*", "", NULL, 100},
        {"us", "labels.era=old", "", "[500, 0, \"\"]", 100},
        {"us", "labels.era=old labels.rare:*", "display_name", NULL, 1},
        {"us", "create_time<1970-01-01T00:00:00.02Z", "", NULL, 100},
        {NULL, "create_time>1970-01-01T00:00:00.001Z", "create_time", "[59950, 0, \"\"]", 50},
        {NULL, "create_time<1970-01-01T00:00:00.00005Z", "display_name", NULL, 49},
        {NULL, "", "update_time", "[1, 59000, \"\"]", 100},
        {NULL, "", "display_name", "[59951, 0, \"nightly\"]", 100},
        {NULL, "", "display_name desc", "[51, 0, \"nightly\"]", 25},
    };
    struct fixture *f = *state;
    store_many(f->txn);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct arena arena = {0};
        struct listing listing = listing_of(&arena, cases[i].filter, cases[i].order);
        json_t *after = json_loads(cases[i].after, 0, NULL);
        listing.location = cases[i].location;
        listing.after = after;
        struct page page;
        uint64_t steps = 0;
        sql_steps_count(f->txn, &steps);
        assert_ok(resource_list(f->txn, &listing, &page, &err));
        sql_steps_stop(f->txn);
        if (json_array_size(page.items) != cases[i].count || steps > 5 * MANY / 2)
            fail_with("case %zu gave %zu in %llu steps", i, json_array_size(page.items),
                      (unsigned long long)steps);
        page_fini(&page);
        json_decref(after);
        arena_fini(&arena);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_lists_agree_with_a_plain_evaluator),
        TEST(the_largest_filters_compile),
        TEST(a_page_reads_little_of_a_large_collection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
