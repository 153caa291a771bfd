/* gunzip.h: unpacking gzip piece by piece, in constant memory. */
#pragma once
#include "base/err.h"
#include "base/slice.h"

struct gunzip;

/* `take` gets what comes out. */
struct gunzip *gunzip_new(bool (*take)(void *context, struct slice piece, struct err *err),
                          void *context);
void gunzip_free(struct gunzip *gunzip); /* accepts NULL */

/* Both fail with INVALID_ARGUMENT, or as `take` did. The first can itself be a `take`. */
MUST_USE bool gunzip_add(void *gunzip, struct slice piece, struct err *err);
MUST_USE bool gunzip_end(const struct gunzip *gunzip, struct err *err);
