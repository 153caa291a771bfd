/* Who can get at the buckets' folders, and what a job's chmod does to the server. */
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/bucket/buckets.h"
#include "platform/bucket/walk.h"
#include "support/sample_bucket.h"
#include "support/scratch.h"
#include "support/test.h"

#define ROOT "site/buckets"
#define PROJECT ROOT "/demo"
#define BUCKET PROJECT "/data"

static const mode_t poor_modes[] = {0, 0100, 0400, 0500, 0600};
static const struct change any_change;

static mode_t mode_of(const char *name)
{
    struct stat status;
    assert_int_equal(stat(scratch_path(name).text, &status), 0);
    return status.st_mode & ACCESSPERMS;
}

static void set_mode(const char *name, mode_t mode)
{
    assert_int_equal(chmod(scratch_path(name).text, mode), 0);
}

/* From the inside out, as a job would have to. */
static void set_every_mode(mode_t mode)
{
    set_mode(BUCKET "/d/a", mode);
    set_mode(BUCKET "/d", mode);
    set_mode(BUCKET, mode);
    set_mode(PROJECT, mode);
}

static void a_new_root_is_private_and_an_old_one_is_left_alone(void **state)
{
    assert_int_equal(mode_of(ROOT), 0700);
    set_mode(ROOT, 0750);
    sample_bucket_restart(*state);
    assert_int_equal(mode_of(ROOT), 0750);
}

static void the_next_job_finds_its_buckets_usable(void **state)
{
    struct sample_bucket *s = *state;
    for (size_t i = 0; i < COUNT_OF(poor_modes); i++) {
        set_mode(BUCKET, poor_modes[i]);
        set_mode(PROJECT, poor_modes[i]);
        struct path folder;
        struct err err;
        assert_true(buckets_project_folder(s->store, &s->bucket.project, &folder, &err));
        assert_int_equal(mode_of(PROJECT), 0555);
        assert_int_equal(mode_of(BUCKET), 0700);
    }
}

static bool count_name(void *count, const char *name, struct err *err)
{
    *(int *)count += strcmp(name, "d/a") == 0;
    return true;
}

static void objects_are_listed_and_read_whatever_the_modes(void **state)
{
    struct sample_bucket *s = *state;
    sample_bucket_write("d/a", "text");
    for (size_t i = 0; i < COUNT_OF(poor_modes); i++) {
        struct err err;
        int count = 0, fd;
        struct walk walk = {
            .bucket = &s->bucket, .prefix = "", .visit = count_name, .context = &count};
        set_every_mode(poor_modes[i]);
        assert_true(walk_run(&walk, &err));
        assert_int_equal(count, 1);

        struct object object = {0};
        char text[8] = "";
        set_every_mode(poor_modes[i]);
        assert_true(object_get(&s->bucket, "d/a", &any_change.conditions, MIB, &object, &fd, &err));
        assert_int_equal(read(fd, text, sizeof text - 1), 4);
        assert_string_equal(text, "text");
        close(fd);
        object_fini(&object);
    }
}

static void objects_are_changed_whatever_the_modes(void **state)
{
    struct sample_bucket *s = *state;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(poor_modes); i++) {
        sample_bucket_write("d/a", "old");
        set_every_mode(poor_modes[i]);
        assert_true(sample_bucket_put(s, "d/a", "new", NULL, &err));
        set_every_mode(poor_modes[i]);
        assert_true(sample_bucket_put(s, "d/deeper/b", "new", NULL, &err));
        assert_true(object_delete(&s->bucket, "d/deeper/b", &any_change, &err));
        set_every_mode(poor_modes[i]);
        assert_true(object_delete(&s->bucket, "d/a", &any_change, &err));
    }
    assert_int_equal(mkdir(scratch_path(BUCKET "/d/empty").text, 0), 0);
    set_mode(BUCKET "/d", 0);
    set_mode(BUCKET, 0);
    assert_true(bucket_delete(&s->bucket, &any_change, &err));
    assert_int_equal(mode_of(PROJECT), 0555);
}

static void no_mode_is_changed_through_a_link(void **state)
{
    struct sample_bucket *s = *state;
    assert_int_equal(mkdir(scratch_path("site/outside").text, 0), 0);
    set_mode(PROJECT, 0700);
    assert_int_equal(symlink("../../outside", scratch_path(PROJECT "/link").text), 0);
    assert_int_equal(symlink("../../../outside", scratch_path(BUCKET "/link").text), 0);
    set_mode(BUCKET, 0);

    struct path folder;
    struct err err;
    assert_true(buckets_project_folder(s->store, &s->bucket.project, &folder, &err));
    set_mode(BUCKET, 0);
    assert_false(sample_bucket_put(s, "link/a", "text", NULL, &err));
    assert_int_equal(mode_of("site/outside"), 0);
}

/* Without its capabilities, root is held to modes as any owner is. */
static int act_as_an_ordinary_user(void **state)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    umask(022);
    return (int)syscall(SYS_capset, &header, none);
}

#define WITH_BUCKET(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, sample_bucket_open, sample_bucket_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BUCKET(a_new_root_is_private_and_an_old_one_is_left_alone),
        WITH_BUCKET(the_next_job_finds_its_buckets_usable),
        WITH_BUCKET(objects_are_listed_and_read_whatever_the_modes),
        WITH_BUCKET(objects_are_changed_whatever_the_modes),
        WITH_BUCKET(no_mode_is_changed_through_a_link),
    };
    return cmocka_run_group_tests(tests, act_as_an_ordinary_user, NULL);
}
