/* The plan and the claim: the files through which the server and a runner understand each other. */
#include <unistd.h>

#include "runner/claim.h"
#include "runner/plan.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

static void a_plan_is_read_whole_or_not_at_all(void **state)
{
    struct arena arena = {0};
    struct run_plan plan = {"/runner",
                            "",
                            .scratch = "/s",
                            .temporary = "/t",
                            .job_folder = "/job",
                            .cgroup.memory_bytes = UINT64_MAX},
                    back;
    WORDS_ADD(&arena, &plan.command, "a=b\n", "", "end");
    struct buf text = BUF_WITH_LIMIT(MIB);
    run_plan_format(&plan, &text);
    struct err err;
    assert_ok(run_plan_parse(&arena, buf_slice(&text), &back, &err));
    assert_string_equal(words_join(&arena, &back.command, "|"), "a=b\n||end");
    assert_true(back.cgroup.memory_bytes == UINT64_MAX && !back.bubblewrap);

    for (size_t size = 0; size < text.size; size++)
        assert_fails(run_plan_parse(&arena, (struct slice){text.data, size}, &back, &err),
                     size == 15 || size == 16 ? ERR_UNIMPLEMENTED : ERR_DATA_LOSS, "plan");
    text.data[strlen("trainyard-plan ")] = '2';
    assert_fails(run_plan_parse(&arena, buf_slice(&text), &back, &err), ERR_UNIMPLEMENTED,
                 "another release");
    buf_fini(&text);
    arena_fini(&arena);
}

static struct replica_status status_at(const char *path)
{
    struct replica_status status;
    struct err err;
    assert_ok(claim_read(path, &status, &err));
    return status;
}

static void a_claim_is_taken_once(void **state)
{
    struct path path = scratch_path("claim");
    struct err err;
    int fd, rival;
    assert_int_equal(status_at(path.text).phase, REPLICA_ABSENT);
    assert_ok(claim_take(path.text, &fd, &err) && claim_take(path.text, &rival, &err));
    assert_true(fd >= 0 && rival < 0);
    assert_int_equal(status_at(path.text).phase, REPLICA_PREPARING);
    assert_ok(claim_write(fd, &(struct replica_status){REPLICA_RUNNING, .start_time_us = 7}, &err));
    assert_int_equal(status_at(path.text).phase, REPLICA_RUNNING);

    close(fd);
    struct replica_status lost = status_at(path.text);
    assert_true(lost.phase == REPLICA_ENDED && lost.end == END_LOST && lost.start_time_us == 7);
    assert_ok(claim_take(path.text, &rival, &err));
    assert_true(rival < 0);
}

static void a_full_disk_leaves_a_replica_absent(void **state)
{
    struct path path = scratch_path("full");
    struct err err;
    int fd;
    disk_limit(100);
    bool ok = claim_take(path.text, &fd, &err);
    disk_unlimit();
    assert_fails(ok, ERR_RESOURCE_EXHAUSTED, "cannot record");
    assert_int_equal(status_at(path.text).phase, REPLICA_ABSENT);
}

static void a_damaged_claim_is_lost_and_not_absent(void **state)
{
    struct replica_status status = status_at(
        scratch_file("damaged", SLICE("not a record, but long enough to have a phase")).text);
    assert_true(status.phase == REPLICA_ENDED && status.end == END_LOST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_is_read_whole_or_not_at_all),
        cmocka_unit_test(a_claim_is_taken_once),
        cmocka_unit_test(a_full_disk_leaves_a_replica_absent),
        cmocka_unit_test(a_damaged_claim_is_lost_and_not_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
