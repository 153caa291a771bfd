#include "platform/bucket/activity.h"

#include <stdio.h>

#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/walk.h"

struct search {
    struct walk walk;
    int64_t time_us;
    size_t seen;
};

/* By the time of its last change, since a copy may keep the original's time of writing. */
static bool is_newer(const struct search *s, const char *name)
{
    struct stat status;
    return beneath_stat(bucket_root(s->walk.bucket), bucket_path(s->walk.bucket, name).text,
                        &status) &&
           status.st_ctim.tv_sec * SECOND_US + status.st_ctim.tv_nsec / 1000 > s->time_us;
}

static bool visit(void *context, const char *name, struct err *err)
{
    struct search *s = context;
    s->walk.is_over =
        ++s->seen > ACTIVITY_MOST_NAMES || (!name_is_folder(name) && is_newer(s, name));
    return true;
}

bool activity_since(struct buckets *buckets, const struct project *project, const char *folder_uri,
                    int64_t time_us)
{
    struct err ignored;
    struct slice name, prefix;
    if (!bucket_uri_parse(folder_uri, &name, &prefix, &ignored))
        return false;
    struct bucket bucket = {.store = buckets, .project = *project};
    snprintf(bucket.name, sizeof bucket.name, "%.*s", (int)name.size, name.data);
    struct search s = {{&bucket, prefix.data, .visit = visit, .context = &s}, time_us};
    return !walk_run(&s.walk, &ignored) || s.walk.is_over;
}
