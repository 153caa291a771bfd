/* What a sandbox shows and hides. Everything is probed on files that the test makes, or by asking
 * for permission without using it. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/disk.h"
#include "support/gang_rig.h"
#include "support/scratch.h"
#include "support/test.h"

#define USER "drop/people/user" /* a home under a folder that jobs may write */

static struct gang_rig *rig;

static struct path put(const char *name, const char *contents)
{
    struct path path = scratch_path(name);
    struct err err;
    assert_ok(folder_create(
        path_format("%.*s", (int)(path_name(path.text) - path.text), path.text).text, &err));
    return scratch_file(name, slice_of(contents));
}

/* The whole scratch folder is bound, and with it the homes of both the server and the user. */
static int set_up(void **state)
{
    put(USER "/.ssh/key", "hush");
    put(USER "/data/table", "rows\n");
    put("public", "for all\n");
    put("drop/old", "");
    put("home/keys/admin.token", "hush");
    put("home/buckets/other/theirs/object", "hush");
    require(chmod(scratch_path("").text, 0755) == 0 &&
            chmod(put("private", "hush").text, 0600) == 0);
    setenv("HOME", scratch_path(USER).text, 1);
    rig = gang_rig_new(
        RUNTIME_AUTO,
        path_format("{\"sandbox\": {\"binds\": [\"%s\", \"%s\"], \"writable_binds\": [\"%s\"]}}",
                    scratch_path("").text, scratch_path(USER "/data").text,
                    scratch_path("drop").text)
            .text);
    return 0;
}

static int tear_down(void **state)
{
    gang_rig_free(rig);
    return 0;
}

/* In the script, $S is the scratch folder, and `no` is a `!` that `set -e` heeds. */
static const char *run(const char *gang, const char *script)
{
    if (!rig->executor->capacity(rig->executor).is_sandboxed) {
        print_message("namespaces are forbidden here\n");
        skip();
    }
    return gang_rig_run(rig, gang,
                        path_format("S=%s; no() { if \"$@\"; then exit 1; fi; }; set -x; %s",
                                    scratch_path("").text, script)
                            .text);
}

static void hides_both_homes_under_a_bound_folder(void **state)
{
    const char *log =
        run("homes", "cat $S/public $S/" USER "/data/table; no test -e $S/" USER "/.ssh; "
                     "no mv $S/drop/people $S/drop/moved; "
                     "no test -e $S/home/keys; no test -e $S/home/buckets; "
                     "test \"$(ls /gcs)\" = bucket; test \"$(ls $S/home/gangs)\" = homes; "
                     "test \"$(ls $S/home/gangs/homes)\" = shared; no test -e /var/log");
    assert_contains(log, "out: for all\nout: rows\n");
}

static void covers_the_servers_secret_files(void **state)
{
    struct path key = put("tls.key", "hush");
    rig->settings.secret_files[1] = key.text;
    gang_rig_restart(rig);
    run("secret", "no grep hush $S/tls.key");
    rig->settings.secret_files[1] = NULL;
    gang_rig_restart(rig);
}

static void shows_the_gangs_folder_read_only(void **state)
{
    struct path folder;
    struct err err;
    assert_ok(rig->executor->make_folder(rig->executor, "folder", &folder, &err));
    require(chmod(put("home/gangs/folder/shared/key", "credential\n").text, 0600) == 0);
    assert_contains(
        run("folder", path_format("cat %s/key; no touch %s/new", folder.text, folder.text).text),
        "out: credential\n");
}

static void writes_only_where_it_may(void **state)
{
    run("writes",
        "no touch $S/new; no test -w /usr; no test -w /etc/passwd; echo kept >$S/drop/old; "
        "mkdir /gcs/bucket/made; echo kept >/gcs/bucket/made/object");
    struct stat object;
    require(stat(scratch_path("home/buckets/demo/bucket/made/object").text, &object) == 0);
    assert_int_equal(object.st_uid, geteuid());
    struct buf dropped = disk_contents(scratch_path("drop/old").text);
    assert_slice_is(buf_slice(&dropped), "kept\n");
    buf_fini(&dropped);
}

static void keeps_nothing_for_the_next_job(void **state)
{
    const char *script =
        "for folder in /tmp /var/tmp /dev/shm ~ . /; do no test -e $folder/mark; done; "
        "touch /tmp/mark /dev/shm/mark ~/mark mark /mark";
    run("first", script);
    run("second", script);
}

static void has_no_power_over_the_machine(void **state)
{
    const char *log =
        run("power", "grep -E '^(Cap|NoNew)' /proc/self/status; cat /proc/1/comm; test $$ -lt 10; "
                     "no test -w /proc/sys/kernel/core_pattern; no test -w /proc/sysrq-trigger; "
                     "no test -w /sys/kernel; no test -w /sys/fs/cgroup/memory; "
                     "no readlink /proc/1/fd/3; no test -s /etc/shadow -a -r /etc/shadow");
    assert_contains(log, "CapPrm:\t0000000000000000\nout: CapEff:\t0000000000000000\n");
    assert_contains(log, "NoNewPrivs:\t1");
    assert_contains(log, "out: trainyard-runne\n");
}

static void a_root_server_runs_jobs_as_nobody(void **state)
{
    struct stat top;
    if (geteuid() != 0 || stat("/", &top) != 0 || top.st_uid != 0 ||
        strstr(run("try", "true"), "runs as root")) {
        print_message("this needs root, and a file system with id-mapped mounts\n");
        skip();
    }
    assert_contains(run("nobody", "id -u; id -G; no cat $S/private; no test -O /dev/null"),
                    "out: 65534\n");
}

static void a_root_job_that_cannot_be_nobody_is_still_confined(void **state)
{
    struct stat top;
    if (stat("/", &top) != 0 || top.st_uid != 0 || unshare(CLONE_NEWNS) != 0) {
        print_message("this needs root\n");
        skip();
    }
    require(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    require(mount("none", rig->project.text, "ramfs", 0, NULL) == 0); /* which takes no id map */
    const char *log =
        run("root", "mkdir /gcs/made; no test -s /etc/shadow; grep CapEff /proc/self/status; "
                    "no test -w /proc/sys/kernel/core_pattern; no test -w /proc/sysrq-trigger");
    require(umount2(rig->project.text, MNT_DETACH) == 0);
    assert_contains(log, "warning: The replica runs as root, without capabilities, since");
    assert_contains(log, "out: CapEff:\t0000000000000000");
}

static void keeps_names_and_certificates_working(void **state)
{
    run("network", "getent hosts localhost; test -r /etc/ssl/certs/ca-certificates.crt; "
                   "test ! -L /etc/resolv.conf -o -r /etc/resolv.conf");
}

static void refuses_binds_that_would_undo_it(void **state)
{
    const struct {
        struct path path;
        const char *words;
    } cases[] = {
        {{"/"}, "sandbox: binds: each sandbox has a / of its own"},
        {{"data"}, "is not an absolute path"},
        {scratch_path("home/keys"), "is the server's own"},
        {scratch_path(USER), "name the folders in it"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct local_settings settings = rig->settings;
        json_t *sandbox = json_pack("{s:[s]}", "binds", cases[i].path.text);
        settings.sandbox = sandbox;
        struct err err;
        assert_fails(local_executor_new(&settings, &err), ERR_INVALID_ARGUMENT, cases[i].words);
        json_decref(sandbox);
    }
}

static void diagnoses_a_sandbox_that_is_off(void **state)
{
    struct local_settings settings = rig->settings;
    json_t *sandbox = json_pack("{s:b}", "enabled", false);
    settings.sandbox = sandbox;
    json_t *findings = local_executor_diagnose(&settings), *finding = json_array_get(findings, 1);
    assert_string_equal(json_get_string(finding, "check"), "sandbox");
    assert_string_equal(json_get_string(finding, "verdict"), "warning");
    assert_contains(json_get_string(finding, "detail"),
                    "sandbox.enabled to false, so jobs can reach");
    json_decref(findings);
    json_decref(sandbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hides_both_homes_under_a_bound_folder),
        cmocka_unit_test(covers_the_servers_secret_files),
        cmocka_unit_test(shows_the_gangs_folder_read_only),
        cmocka_unit_test(writes_only_where_it_may),
        cmocka_unit_test(keeps_nothing_for_the_next_job),
        cmocka_unit_test(has_no_power_over_the_machine),
        cmocka_unit_test(a_root_server_runs_jobs_as_nobody),
        cmocka_unit_test(a_root_job_that_cannot_be_nobody_is_still_confined),
        cmocka_unit_test(keeps_names_and_certificates_working),
        cmocka_unit_test(refuses_binds_that_would_undo_it),
        cmocka_unit_test(diagnoses_a_sandbox_that_is_off),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
