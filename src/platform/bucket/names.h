/* names.h: what buckets and objects may be called.
 *
 * The rules are Cloud Storage's, less the names that a file system cannot hold. A name that passes
 * is a relative path that stays beneath its folder. */
#pragma once
#include "base/err.h"
#include "base/slice.h"

#define BUCKET_NAME_MAX 222
#define OBJECT_NAME_MAX 1024

/* Both fail with INVALID_ARGUMENT. */
MUST_USE bool bucket_check_name(struct slice name, struct err *err);
MUST_USE bool object_check_name(struct slice name, struct err *err);

bool object_name_is_valid(struct slice name);

/* Such an object is a placeholder: it is empty, and stands for a folder. */
static inline bool name_is_folder(const char *name)
{
    return slice_ends_with(slice_of(name), SLICE("/"));
}

/* All up to and including the last slash. */
static inline struct slice name_folder(struct slice name)
{
    while (name.size && name.data[name.size - 1] != '/')
        name.size--;
    return name;
}
