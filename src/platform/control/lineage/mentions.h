/* mentions.h: the gs:// and /gcs/ paths in a job's command, arguments and variables. */
#pragma once
#include "base/arena.h"
#include "base/json.h"

#define MENTIONS_MAX_COUNT 64

/* What the flag or variable that holds a path says of it, as --train-data and --out do. */
enum mention_hint { HINT_NONE, HINT_READ, HINT_WRITTEN };

struct mentions {
    struct mention {
        const char *uri; /* gs://, with no slash at its end; no two are the same */
        enum mention_hint hint;
    } items[MENTIONS_MAX_COUNT];
    size_t count;
    struct arena arena;
};

/* Adds those of a containerSpec or a pythonPackageSpec, which may be NULL, to a zeroed set or to an
 * earlier one. It looks inside shell scripts too, but expands nothing. */
void mentions_gather(struct mentions *m, const json_t *task);
void mentions_add(struct mentions *m, struct slice path, enum mention_hint hint);
void mentions_fini(struct mentions *m);
