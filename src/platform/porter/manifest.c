#include "platform/porter/manifest.h"

#include "base/mem.h"

void manifest_fini(struct manifest *m)
{
    strset_fini(&m->uris);
    free(m->twins);
    *m = (struct manifest){0};
}

struct twin *manifest_twin(struct manifest *m, const char *uri)
{
    uint32_t count = m->uris.count, index = strset_add(&m->uris, slice_of(uri));
    if (index == count && (count & (count - 1)) == 0)
        m->twins = mem_resize(m->twins, count, 2 * (size_t)count + 1, sizeof *m->twins);
    return &m->twins[index];
}

/* The time of the last change of any kind, since programs can set the other back. */
struct twin twin_of(struct version version, const struct stat *file)
{
    return (struct twin){version, file->st_ino, file->st_size, file->st_ctim};
}

bool twin_matches(const struct twin *t, const struct stat *file)
{
    return t->inode == file->st_ino && t->size == file->st_size &&
           t->changed.tv_sec == file->st_ctim.tv_sec && t->changed.tv_nsec == file->st_ctim.tv_nsec;
}
