/* instance_file.h: the instances that a user names for a prediction, each as JSON text.
 *
 *     {"instances": [A, B]}    a whole request, whose "parameters" are kept too
 *     [A, B]                   a list, unless the file's name ends in .jsonl or .ndjson
 *     A B                      one after another, as in JSON Lines
 *     a table                  a row each, read as a batch prediction reads it
 *
 * Numbers keep their spelling. */
#pragma once
#include "base/json.h"
#include "engine/data/schema.h"

#define INSTANCE_JSON_MAX_BYTES GIB

struct instance_reading {
    /* For a table. */
    const struct schema *schema; /* of the model, if it is ours; or NULL */
    json_t *ignored;             /* the names of columns; may be NULL */
    bool as_objects;

    /* Takes those of a whole request, before its instances. May be NULL. */
    struct buf *parameters;
    bool (*visit)(void *context, struct slice instance, struct err *err);
    void *context;
};

/* `name` is a file, "-" for standard input, or JSON itself. */
MUST_USE bool instance_file_read(const char *name, const struct instance_reading *reading,
                                 struct err *err);

/* The half of that for JSON. All of it is checked before anything is visited. */
MUST_USE bool instance_text_read(struct slice text, bool is_lines,
                                 const struct instance_reading *reading, struct err *err);
