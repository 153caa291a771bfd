/* uri.h: gs://BUCKET/NAME and s3://BUCKET/NAME. A name is taken as it stands: it has no escapes. */
#pragma once
#include "base/file.h"

#define URI_SCHEME "gs://"
#define S3_SCHEME "s3://"

struct uri {
    const char *scheme; /* one of those two */
    struct slice bucket;
    const char *name; /* empty for the bucket itself */
};

static inline bool is_gs_uri(const char *text)
{
    return slice_starts_with(slice_of(text), SLICE(URI_SCHEME));
}

static inline bool is_s3_uri(const char *text)
{
    return slice_starts_with(slice_of(text), SLICE(S3_SCHEME));
}

static inline bool is_uri(const char *text)
{
    return is_gs_uri(text) || is_s3_uri(text);
}

static inline bool is_scheme(const char *text)
{
    return strcmp(text, URI_SCHEME) == 0 || strcmp(text, S3_SCHEME) == 0;
}

/* The parts point into `text`. Fails with INVALID_ARGUMENT. */
MUST_USE bool uri_parse(const char *text, struct uri *uri, struct err *err);
bool uri_is_bucket(const char *text);

/* Whether `name`, as a path, stays beneath the folder that it is joined to, and is no other
 * name's path as well. It may end in a slash. */
bool uri_name_stays_beneath(const char *name);

/* Where the URI lies in `root`, a folder that has one for each bucket, as /gcs does. Those of S3
 * lie in its folder "s3:", which is no bucket's name. */
MUST_USE bool uri_local_path(const char *text, const char *root, struct path *path,
                             struct err *err);
/* The reverse, for one such path, and for each in a message. */
struct path uri_of_local_path(const char *path, const char *root);
void uri_restore(const char *root, struct err *err);

/* Makes the folders that lead to the file, which a bucket would not need. */
MUST_USE bool folder_create_for(const char *path, struct err *err);

static inline bool ends_in_slash(const char *text)
{
    return slice_ends_with(slice_of(text), SLICE("/"));
}
