/* Transactions and group commit. Runs under ThreadSanitizer too. */
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/db/connection.h"
#include "platform/db/projects.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define WRITERS 8
#define WRITES 60

static struct db *open_db(void)
{
    struct err err;
    struct db *db;
    assert_ok(db = db_open(scratch_path("home/db").text, &err));
    return db;
}

static int set_up(void **state)
{
    struct err err;
    assert_ok(folder_create(scratch_path("home").text, &err));
    struct txn *t = db_begin_write(*state = open_db());
    sql_run(t, "CREATE TABLE things (n INTEGER PRIMARY KEY, value ANY)");
    assert_ok(db_end(t, true, &err));
    return 0;
}

static int tear_down(void **state)
{
    db_close(*state);
    scratch_remove("home");
    return 0;
}

static int64_t count_in(struct txn *t)
{
    struct cursor c = sql_query(t, "SELECT count(*) FROM things");
    return cursor_next(&c) ? cursor_int(&c, 0) : -1;
}

static int64_t count_things(struct db *db)
{
    struct err err;
    struct txn *t = db_begin_read(db);
    int64_t count = count_in(t);
    return db_end(t, true, &err) ? count : -1;
}

static bool add_thing(struct db *db, int64_t n, struct sql_value value, bool keep, struct err *err)
{
    struct txn *t = db_begin_write(db);
    sql_run(t, "INSERT INTO things VALUES (?, ?)", sql_int(n), value);
    return db_end(t, keep || err_set(err, ERR_ABORTED, "on second thoughts"), err);
}

static void values_come_back_as_they_went(void **state)
{
    struct err err;
    json_t *json = json_pack("{ss%}", "text", "a\0'b", (size_t)4);
    assert_ok(add_thing(*state, 1, sql_json(json), true, &err) &&
              add_thing(*state, 2, sql_blob(SLICE("\0\xff")), true, &err) &&
              add_thing(*state, 3, sql_int(INT64_MIN), true, &err) &&
              add_thing(*state, 4, sql_text(NULL), true, &err));
    struct txn *t = db_begin_read(*state);
    struct cursor c = sql_query(t, "SELECT value FROM things ORDER BY n");
    json_t *back = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    assert_true(json_equal(back, json));
    assert_true(cursor_next(&c) && slice_equal(cursor_bytes(&c, 0), SLICE("\0\xff")));
    assert_true(cursor_next(&c) && cursor_int(&c, 0) == INT64_MIN);
    assert_true(cursor_next(&c) && !*cursor_text(&c, 0) && !cursor_new_json(&c, 0));
    assert_false(cursor_next(&c) || cursor_next(&c));
    assert_ok(db_end(t, true, &err));
    json_decref(back);
    json_decref(json);
}

static void an_sql_failure_sticks_and_undoes_its_transaction(void **state)
{
    struct err err;
    struct txn *t = db_begin_write(*state);
    for (int i = 0; i < 3; i++)
        assert_int_equal(sql_run(t, "INSERT INTO things VALUES (?, 0)", sql_int(i / 2)), i == 0);
    assert_fails(db_end(t, true, &err), ERR_INTERNAL, "UNIQUE");
    assert_int_equal(count_things(*state), 0);
    assert_ok(add_thing(*state, 1, sql_int(0), true, &err));
}

static void a_reader_keeps_its_snapshot(void **state)
{
    struct err err;
    struct txn *reader = db_begin_read(*state);
    assert_int_equal(count_in(reader), 0);
    assert_ok(add_thing(*state, 1, sql_int(0), true, &err));
    assert_int_equal(count_in(reader), 0);
    assert_int_equal(count_things(*state), 1);
    assert_ok(db_end(reader, true, &err));
}

static void an_endless_read_is_cut_off(void **state)
{
    struct err err;
    struct txn *t = db_begin_read(*state);
    t->deadline = clock_seconds();
    sql_run(t,
            "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n FROM up) SELECT max(n) FROM up");
    assert_fails(db_end(t, true, &err), ERR_DEADLINE_EXCEEDED, "narrow");
    assert_int_equal(count_things(*state), 0);
}

struct writer {
    pthread_t thread;
    struct db *db;
    int64_t first;
    bool all_right;
};

/* Every third write is given up, and each of the others must be visible at once. */
static void *write_many(void *argument)
{
    struct writer *w = argument;
    struct err err;
    w->all_right = true;
    for (int64_t n = w->first; n < w->first + WRITES; n++) {
        bool keep = n % 3 != 0;
        w->all_right &= add_thing(w->db, n, sql_int(n), keep, &err) == keep;
        struct txn *t = db_begin_read(w->db);
        struct cursor c = sql_query(t, "SELECT 1 FROM things WHERE n = ?", sql_int(n));
        w->all_right &= db_end(t, cursor_next(&c) == keep, &err);
    }
    return NULL;
}

static void writers_that_share_a_commit_fail_alone(void **state)
{
    struct writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){.db = *state, .first = i * WRITES};
        require(pthread_create(&writers[i].thread, NULL, write_many, &writers[i]) == 0);
    }
    for (int i = 0; i < WRITERS; i++)
        assert_true(pthread_join(writers[i].thread, NULL) == 0 && writers[i].all_right);
    assert_int_equal(count_things(*state), WRITERS * WRITES * 2 / 3);
}

static void a_full_database_refuses_and_then_recovers(void **state)
{
    static const char large[200 * KIB];
    struct err err;
    struct txn *t = db_begin_write(*state);
    sql_run(t, "PRAGMA max_page_count = 1"); /* it stays at the present size */
    assert_ok(db_end(t, true, &err));
    assert_fails(add_thing(*state, 1, sql_blob((struct slice){large, sizeof large}), true, &err),
                 ERR_RESOURCE_EXHAUSTED, "full");
    assert_ok(add_thing(*state, 2, sql_int(0), true, &err));
    assert_int_equal(count_things(*state), 1);
}

static void a_quota_is_a_full_disk_too(void **state)
{
    struct err err;
    disk_limit(1);
    bool added = add_thing(*state, 1, sql_int(0), true, &err);
    int64_t count = count_things(*state);
    disk_unlimit();
    assert_fails(added, ERR_RESOURCE_EXHAUSTED, "full");
    assert_int_equal(count, 0);
    assert_ok(add_thing(*state, 1, sql_int(0), true, &err));
}

static void an_acknowledged_write_survives_a_kill(void **state)
{
    db_close(*state);
    pid_t child = fork();
    if (child == 0) {
        struct err err;
        struct db *db = open_db();
        if (add_thing(db, 1, sql_int(0), true, &err))
            sql_run(db_begin_write(db), "INSERT INTO things VALUES (2, 0)");
        raise(SIGKILL);
    }
    require(waitpid(child, NULL, 0) == child);
    assert_int_equal(count_things(*state = open_db()), 1);
}

static void other_files_are_refused(void **state)
{
    struct err err;
    struct txn *t = db_begin_write(*state);
    sql_run(t, "PRAGMA user_version = 999");
    assert_ok(db_end(t, true, &err));
    assert_fails(db_open(scratch_path("home/db").text, &err), ERR_FAILED_PRECONDITION,
                 "newer release");
    t = db_begin_write(*state);
    sql_run(t, "PRAGMA application_id = 7");
    assert_ok(db_end(t, true, &err));
    assert_fails(db_open(scratch_path("home/db").text, &err), ERR_FAILED_PRECONDITION,
                 "another program");
    struct path text =
        scratch_file("home/text", SLICE("These are somebody's notes, not a database."));
    assert_fails(db_open(text.text, &err), ERR_DATA_LOSS, "not a database");
}

static void a_project_is_found_by_its_id_or_exactly_its_number(void **state)
{
    struct err err;
    struct project made, found;
    struct txn *t = db_begin_write(*state);
    assert_ok(project_ensure(t, SLICE("my-team-2"), &made, &err));
    char number[32];
    snprintf(number, sizeof number, "0%lld", (long long)made.number);
    assert_true(project_find(t, slice_of(number + 1), &found));
    assert_string_equal(found.id, "my-team-2");
    assert_false(project_find(t, slice_of(number), &found));
    const char *wrong[] = {"", "12", "Team", "a/b", "..", "-a"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(project_ensure(t, slice_of(wrong[i]), &found, &err), ERR_INVALID_ARGUMENT,
                     "project id");
    assert_ok(db_end(t, true, &err));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(values_come_back_as_they_went),
        TEST(an_sql_failure_sticks_and_undoes_its_transaction),
        TEST(a_reader_keeps_its_snapshot),
        TEST(an_endless_read_is_cut_off),
        TEST(writers_that_share_a_commit_fail_alone),
        TEST(a_full_database_refuses_and_then_recovers),
        TEST(a_quota_is_a_full_disk_too),
        TEST(an_acknowledged_write_survives_a_kill),
        TEST(other_files_are_refused),
        TEST(a_project_is_found_by_its_id_or_exactly_its_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
