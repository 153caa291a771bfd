/* Unpacking archives that the system's tar made, good and bad. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/untar.h"
#include "support/scratch.h"
#include "support/test.h"

/* Runs in the scratch folder. */
static void shell(const char *script)
{
    struct path line = path_format("cd '%s'; %s", scratch_path("").text, script);
    pid_t pid;
    int status;
    require(posix_spawnp(&pid, "sh", NULL, NULL, (char *[]){"sh", "-ec", line.text, NULL},
                         environ) == 0);
    require(waitpid(pid, &status, 0) == pid);
    if (status != 0)
        fail_with("failed: %s", script);
}

/* The script runs in the empty folder `in`, and makes ../a.tar. */
static void make_archive(const char *script)
{
    shell(path_format("rm -rf in out a.tar; mkdir in out; cd in; %s", script).text);
}

static bool unpack(struct err *err)
{
    return untar_gzip(scratch_path("a.tar").text, scratch_path("out").text, err);
}

static void unpacks_each_format(void **state)
{
    const char *formats[] = {"gnu", "pax", "ustar"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        make_archive(path_format("L=$(printf %%070d 0); mkdir -p $L/$L empty; seq 30000 >$L/$L/é; "
                                 "echo x >run; chmod 4755 run; "
                                 "touch -d @1000000 run; ln run twin; ln -s ../run $L/up; [ %s = "
                                 "ustar ] || ln -s $L/$L/é long; "
                                 "tar czf ../a.tar --format=%s .",
                                 formats[i], formats[i])
                         .text);
        struct err err;
        assert_ok(unpack(&err));
        shell("diff -r --no-dereference in out; test \"$(stat -c '%A %h %Y' out/run | cut "
              "-c1-4,11-)\" = '-rwx 2 1000000'");
    }
}

static void refuses_what_leads_outside(void **state)
{
    static const struct {
        const char *script, *words;
    } cases[] = {
        {"touch f; tar cPf ../a.tar --transform 's,f,a/../../escaped,' f", "leads outside"},
        {"touch f; tar cPf ../a.tar --transform \"s,f,${PWD%/in}/escaped,\" f", "leads outside"},
        {"ln -s \"$PWD\" l; tar cf ../a.tar l", "member \"l\": it is a link that leads outside"},
        {"mkdir d; ln -s ../../escaped d/l; tar cf ../a.tar d", "link that leads outside"},
        {"mkdir d; ln -s .. d/up; ln -s up/../escaped d/l; tar cf ../a.tar d",
         "link that leads outside"},
        {"ln -s . l; touch f; tar cf ../a.tar l l/f", "under a link"},
        {"mkdir d; ln -s .. d/up; ln -P d/up moved; tar cf ../a.tar d moved",
         "hard link to no file"},
        {"touch f; ln f g; tar cPf ../a.tar --transform 's,f,../a.tar,RS' f g", "leads outside"},
        {"mkfifo p; tar cf ../a.tar p", "not a file, a folder or a link"},
        {"seq 9999 >f; tar cf - f | head -c 5000 >../a.tar", "cut short"},
        {"seq 9999 >../a.tar", "not a tar archive"},
        {"touch f; tar czf - f | head -c -4 >../a.tar", "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make_archive(cases[i].script);
        struct err err;
        assert_fails(unpack(&err), ERR_INVALID_ARGUMENT, cases[i].words);
        assert_false(file_exists(scratch_path("escaped").text));
    }
}

static bool unpack_within(struct untar_limits limits, struct err *err)
{
    int fd = open(scratch_path("a.tar").text, O_RDONLY | O_CLOEXEC);
    bool ok = untar(fd, scratch_path("out").text, limits, err);
    close(fd);
    return ok;
}

static void stops_at_its_limits(void **state)
{
    make_archive("for name in a b c; do head -c 1000 /dev/zero >$name; done; tar cf ../a.tar "
                 "--format=gnu a b c");
    struct err err;
    assert_fails(unpack_within((struct untar_limits){2999, 3}, &err), ERR_RESOURCE_EXHAUSTED,
                 "2999 bytes");
    assert_fails(unpack_within((struct untar_limits){3000, 2}, &err), ERR_RESOURCE_EXHAUSTED,
                 "2 members");
    assert_false(file_exists(scratch_path("out/c").text));
    assert_ok(unpack_within((struct untar_limits){3000, 3}, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unpacks_each_format),
        cmocka_unit_test(refuses_what_leads_outside),
        cmocka_unit_test(stops_at_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
