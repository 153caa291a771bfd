#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/tree.h"

static struct path folder;

static void check(bool ok, const char *path)
{
    if (!ok) {
        perror(path);
        abort();
    }
}

static void remove_tree(const char *path)
{
    struct err err;
    check(tree_remove(path, &err), path);
}

static void remove_folder(void)
{
    remove_tree(folder.text);
}

struct path scratch_path(const char *name)
{
    if (!folder.text[0]) {
        const char *parent = getenv("TMPDIR");
        folder = path_join(parent ? parent : "/tmp", "trainyard-test-XXXXXX");
        check(mkdtemp(folder.text) && atexit(remove_folder) == 0, folder.text);
    }
    return path_join(folder.text, name);
}

struct path scratch_file(const char *name, struct slice contents)
{
    struct path path = scratch_path(name);
    remove(path.text); /* some file systems flush a file that is truncated and written again */
    FILE *file = fopen(path.text, "wb");
    check(file, path.text);
    check(contents.size == 0 || fwrite(contents.data, contents.size, 1, file) == 1, path.text);
    check(fclose(file) == 0, path.text);
    return path;
}

void scratch_remove(const char *name)
{
    remove_tree(scratch_path(name).text);
}
