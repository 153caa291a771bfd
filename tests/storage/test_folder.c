/* Folders as a store, with NFS's faults put in by hand. It runs under ThreadSanitizer too. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "storage/store.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define WRITERS 4
#define INCREMENTS 10

static const struct store store = {.patience_seconds = 60};

static struct {
    int stale_reads;
    bool loses_replies, fails_sync;
} faults;

/* These stand in for the C library's. */

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    if (faults.stale_reads && offset > 0) {
        faults.stale_reads--;
        errno = ESTALE;
        return -1;
    }
    return syscall(SYS_pread64, fd, buf, faults.stale_reads ? MIN(nbytes, 2) : nbytes, offset);
}

static int reply(int result, int echo)
{
    if (result != 0 || !faults.loses_replies)
        return result;
    errno = echo;
    return -1;
}

int link(const char *from, const char *to)
{
    return reply(linkat(AT_FDCWD, from, AT_FDCWD, to, 0), EEXIST);
}

int rename(const char *old, const char *new)
{
    return reply(renameat(AT_FDCWD, old, AT_FDCWD, new), ENOENT);
}

int fsync(int fd)
{
    errno = EDQUOT;
    return faults.fails_sync ? -1 : 0;
}

static bool put(const char *path, const char *text, struct version *version, struct err *err)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], text, strlen(text)) >= 0 && close(ends[1]) == 0);
    bool ok = store_upload(&store, (struct channel){ends[0], "pipe"}, path, version, err);
    close(ends[0]);
    return ok;
}

static bool keep(void *context, struct slice bytes, struct err *err)
{
    strncat(context, bytes.data, bytes.size);
    return true;
}

static bool fetch(const struct item *file, struct path *text, struct err *err)
{
    *text->text = '\0';
    return store_download(&store, file, 0, file->size,
                          (struct channel){.take = keep, .context = text->text}, err);
}

static void assert_holds(const char *path, const char *expected)
{
    struct buf contents = disk_contents(path);
    assert_slice_is(buf_slice(&contents), expected);
    buf_fini(&contents);
}

static void assert_lists(const char *prefix, unsigned flags, const char *expected)
{
    struct err err;
    struct inventory found = {0};
    struct buf names = BUF_WITH_LIMIT(KIB);
    assert_ok(store_list(&store, scratch_path(prefix).text, flags, &found, &err));
    for (size_t i = 0; i < found.count; i++)
        buf_printf(&names, "%s ", found.items[i].name + strlen(scratch_path("").text));
    assert_string_equal(buf_string(&names), expected);
    buf_fini(&names);
    inventory_fini(&found);
}

static void a_prefix_lists_as_it_does_in_a_bucket(void **state)
{
    static const char *const names[] = {"m/v1/a", "m/v1/in/b", "m/v10/c", "m/w",
                                        "m/v1/.trainyard-1"};
    struct err err;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(put(scratch_path(names[i]).text, "", &NO_VERSION, &err));
    assert_lists("m/v1/", 0, "m/v1/a m/v1/in/ ");
    assert_lists("m/v1", 0, "m/v1/ m/v10/ ");
    assert_lists("m/v1", LIST_DEEP, "m/v1/a m/v1/in/b m/v10/c ");
    assert_lists("m/", LIST_DEEP | LIST_ANY, "m/v1/a ");
    assert_lists("m/absent/", 0, "");
    assert_lists("m/w/", 0, "");
    assert_fails(store_get(&store, scratch_path("m/v1").text, 0, &(struct item){0}, &err),
                 ERR_NOT_FOUND, "m/v1");
    assert_ok(store_check_upload(&store, scratch_path("m/new/in/x").text, &err));
    assert_false(store_check_upload(&store, scratch_path("m/w/x").text, &err));
    assert_lists("m/", 0, "m/v1/ m/v10/ m/w ");
}

static void versions_guard_reads_writes_and_removals(void **state)
{
    struct err err;
    struct item first;
    struct path path = scratch_path("guarded"), text;
    struct version version = NO_VERSION;
    assert_ok(put(path.text, "one", &version, &err) &&
              store_get(&store, path.text, 0, &first, &err));
    require(version_equal(version, first.version));
    assert_fails(put(path.text, "two", &NO_VERSION, &err), ERR_ABORTED, "another process");
    assert_ok(put(path.text, "two", &version, &err));
    assert_fails(put(path.text, "six", &first.version, &err), ERR_ABORTED, "another process");
    assert_fails(fetch(&first, &text, &err), ERR_ABORTED, "replaced");
    assert_ok(store_remove(&store, &first, &err));
    assert_holds(path.text, "two");
    assert_ok(store_remove(&store, &(struct item){path.text, .version = version}, &err));
    assert_fails(put(path.text, "ten", &version, &err), ERR_ABORTED, "another process");
    assert_false(file_exists(path.text));
}

static void the_faults_of_nfs_lose_nothing(void **state)
{
    struct err err;
    struct item file;
    struct path path = scratch_path("nfs/file"), text;
    struct version version = NO_VERSION;
    faults.loses_replies = true;
    assert_ok(put(path.text, "old", &version, &err) && put(path.text, "123456789", &version, &err));
    faults.loses_replies = false;

    faults.fails_sync = true;
    assert_fails(put(path.text, "lost", &ANY_VERSION, &err), ERR_RESOURCE_EXHAUSTED, "quota");
    faults.fails_sync = false;
    struct inventory left = {0};
    assert_ok(inventory_walk(&left, scratch_path("nfs/").text, &(struct walk_rules){1}, &err));
    require(left.count == 1);
    inventory_fini(&left);

    faults.stale_reads = 2;
    assert_ok(store_get(&store, path.text, 0, &file, &err) && fetch(&file, &text, &err));
    assert_string_equal(text.text, "123456789");
    require(faults.stale_reads == 0);
}

static void *count_up(void *path)
{
    for (int done = 0; done < INCREMENTS;) {
        struct err err;
        struct item file;
        struct path text;
        if (store_get(&store, path, 0, &file, &err) && fetch(&file, &text, &err) &&
            put(path, path_format("%ld", strtol(text.text, NULL, 10) + 1).text, &file.version,
                &err))
            done++;
        else if (err.code != ERR_ABORTED)
            break;
    }
    return NULL;
}

static void writers_that_race_lose_no_update(void **state)
{
    struct err err;
    struct path path = scratch_file("counter", SLICE("0"));
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < WRITERS; i++)
        assert_ok(thread_start(&threads[i], "writer", count_up, path.text, &err));
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_holds(path.text, path_format("%d", WRITERS * INCREMENTS).text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_lists_as_it_does_in_a_bucket),
        cmocka_unit_test(versions_guard_reads_writes_and_removals),
        cmocka_unit_test(the_faults_of_nfs_lose_nothing),
        cmocka_unit_test(writers_that_race_lose_no_update),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
