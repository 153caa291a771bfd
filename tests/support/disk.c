#include "support/disk.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

struct buf disk_contents(const char *path)
{
    struct buf contents = BUF_WITH_LIMIT(GIB);
    struct err err;
    if (!file_read(path, &contents, &err)) {
        fprintf(stderr, "%s\n", err.message);
        abort();
    }
    return contents;
}

static void set_limit(rlim_t bytes)
{
    struct rlimit limit;
    if (signal(SIGXFSZ, SIG_IGN) == SIG_ERR || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        abort();
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    if (setrlimit(RLIMIT_FSIZE, &limit) != 0)
        abort();
}

void disk_limit(size_t bytes)
{
    set_limit(bytes);
}

void disk_unlimit(void)
{
    set_limit(RLIM_INFINITY);
}
