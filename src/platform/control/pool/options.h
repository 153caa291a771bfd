/* options.h: what a pool keeps warm, which Google's message has no place for:
 *
 *     {"images": ["python:3"], "preload": ["torch"], "standbys": 2, "data": ["gs://b/train/"]} */
#pragma once
#include "platform/control/yard.h"
#include "platform/db/projects.h"

#define POOL_MAX_IMAGES 8
#define POOL_MAX_STANDBYS 64 /* of all its images and shapes together */

struct pool_options {
    json_t *images, *preload, *data; /* arrays of strings; each may be NULL */
    uint64_t standbys;               /* for each image and shape, if there are modules to preload */
};

/* It points into `stored`, which pool_options_merge has made. */
struct pool_options pool_options_of(const json_t *stored);

/* A new object: `stored` with the members of `changes`, where a null stands for the default. Either
 * may be NULL. Fails with INVALID_ARGUMENT, or as a job with such an image would. */
MUST_USE json_t *pool_options_merge(const struct yard *yard, struct txn *t,
                                    const struct project *project, const json_t *stored,
                                    const json_t *changes, struct err *err);
