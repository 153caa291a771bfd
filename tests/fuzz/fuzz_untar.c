/* Whatever an archive holds, nothing is made outside its folder, and no link leads there. */
#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/tree.h"
#include "runner/untar.h"
#include "support/scratch.h"

#define BLOCK 512
#define CHECKSUM_AT 148

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* So that mutations get past the check. Only blocks with the magic word are taken for headers. */
static void mend_checksums(char *archive, size_t size)
{
    for (char *header = archive; header + BLOCK <= archive + size; header += BLOCK) {
        if (memcmp(header + 257, "ustar", 5) != 0)
            continue;
        memset(header + CHECKSUM_AT, ' ', 8);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK; i++)
            sum += (unsigned char)header[i];
        snprintf(header + CHECKSUM_AT, 8, "%06o", sum & 0777777);
    }
}

static int check_link(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    struct path real;
    if (kind == FTW_SL && realpath(path, real.text))
        assert(strstr(real.text, "/outer/inner"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *archive = memcpy(NEW_ARRAY(char, size), data, size);
    mend_checksums(archive, size);
    int fd = open(scratch_file("a.tar", (struct slice){archive, size}).text, O_RDONLY | O_CLOEXEC);
    free(archive);

    struct path outer = scratch_path("outer"), inner = scratch_path("outer/inner");
    struct err err;
    bool is_ready = mkdir(outer.text, 0700) == 0 && mkdir(inner.text, 0700) == 0;
    assert(is_ready);
    bool ok = untar(fd, inner.text, (struct untar_limits){MIB, 100}, &err);
    assert(ok || *err.message);
    close(fd);
    nftw(inner.text, check_link, 16, FTW_PHYS);
    bool was_alone = tree_remove(inner.text, &err) && rmdir(outer.text) == 0;
    assert(was_alone);
    return 0;
}
