#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/tree.h"
#include "support/scratch.h"
#include "support/test.h"

static void links_are_removed_and_never_followed(void **state)
{
    struct err err;
    struct path top = scratch_path("top"), kept = scratch_path("kept");
    assert_ok(folder_create(top.text, &err) && folder_create(kept.text, &err));
    struct path precious = scratch_file("kept/precious", SLICE("x"));
    require(symlink(kept.text, scratch_path("top/link").text) == 0);
    require(symlink(kept.text, scratch_path("link").text) == 0);

    assert_ok(tree_remove(top.text, &err) && tree_remove(scratch_path("link").text, &err));
    assert_false(file_exists(top.text));
    assert_true(file_exists(precious.text));
    assert_ok(tree_remove(top.text, &err));
}

static void a_tree_deeper_than_any_path_goes_whatever_its_modes(void **state)
{
    struct err err;
    struct path top = scratch_path("deep");
    assert_ok(folder_create(top.text, &err));
    int fd = open(top.text, O_RDONLY);
    for (int depth = 0; depth < 1500; depth++) {
        require(mkdirat(fd, "down", S_IRWXU) == 0 && mkfifoat(fd, "pipe", 0) == 0);
        int below = openat(fd, "down", O_RDONLY);
        require(fchmod(fd, depth % 2 ? 0 : S_IRUSR | S_IXUSR) == 0 && close(fd) == 0);
        fd = below;
    }
    close(fd);
    assert_ok(tree_remove(top.text, &err));
    assert_false(file_exists(top.text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_are_removed_and_never_followed),
        cmocka_unit_test(a_tree_deeper_than_any_path_goes_whatever_its_modes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
