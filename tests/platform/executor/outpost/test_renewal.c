/* Renewing a checkpoint folder, with NFS's faults put in by hand. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/executor/outpost/renewal.h"
#include "platform/executor/remote/lease.h"
#include "support/scratch.h"
#include "support/test.h"

#define FOLDER "project/bucket/checkpoints"

static struct {
    const char *ends_listing, *has_no_status; /* names */
} faults;

static bool is_named(const char *fault, const char *name)
{
    if (!fault || strcmp(fault, name) != 0)
        return false;
    errno = ESTALE;
    return true;
}

/* These stand in for the C library's. */

struct dirent *readdir(DIR *dirp)
{
    struct dirent *(*real)(DIR *);
    *(void **)&real = dlsym(RTLD_NEXT, "readdir");
    struct dirent *entry = real(dirp);
    return entry && is_named(faults.ends_listing, entry->d_name) ? NULL : entry;
}

int fstatat(int fd, const char *file, struct stat *buf, int flag)
{
    return is_named(faults.has_no_status, file) ? -1
                                                : (int)syscall(SYS_newfstatat, fd, file, buf, flag);
}

static ino_t inode_of_checkpoint(void)
{
    struct stat status;
    require(stat(scratch_path(FOLDER "/step-7").text, &status) == 0);
    return status.st_ino;
}

static bool renew(const char *ends_listing, const char *has_no_status, struct err *err)
{
    struct path project = scratch_path("project"), lease = scratch_path("lease");
    struct replica_plan replica = {
        .image = "python",
        .env = json_pack("{ss}", "AIP_CHECKPOINT_DIR", "gs://bucket/checkpoints/")};
    struct gang_plan plan = {"1-2", "project", project.text, &replica, 1, .lease = lease.text};
    faults.ends_listing = ends_listing;
    faults.has_no_status = has_no_status;
    bool ok = renewal_run(&plan, true, -1, err);
    faults.ends_listing = faults.has_no_status = NULL;
    json_decref((json_t *)replica.env);
    return ok;
}

static void only_a_whole_copy_takes_the_folders_place(void **state)
{
    struct err err;
    assert_ok(folder_create(scratch_path(FOLDER).text, &err));
    assert_ok(folder_create(scratch_path("lease/" LEASE_NOTES).text, &err));
    scratch_file(FOLDER "/step-7", SLICE("weights"));
    ino_t original = inode_of_checkpoint();

    assert_fails(renew("step-7", NULL, &err), ERR_FAILED_PRECONDITION, "cannot read a folder");
    assert_fails(renew(NULL, "step-7", &err), ERR_FAILED_PRECONDITION, "cannot read step-7");
    assert_fails(renew(NULL, "checkpoints", &err), ERR_FAILED_PRECONDITION, "cannot read it");
    assert_int_equal(inode_of_checkpoint(), original);

    assert_ok(renew(NULL, NULL, &err));
    assert_int_not_equal(inode_of_checkpoint(), original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_copy_takes_the_folders_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
