/* place.h: where in a message a walk has got to, and the errors that say so.
 * Each level keeps its place on the stack. NULL is the message itself. */
#pragma once
#include "platform/schema/tables.h"

struct place {
    const struct place *parent;
    const char *name; /* of a field; or else */
    const char *key;  /* in a map; or else */
    size_t index;     /* in a list */
};

static inline struct place place_of_field(const struct place *parent,
                                          const struct message_field *field)
{
    return (struct place){parent, .name = text_at(field->json_name)};
}

/* Fails with INVALID_ARGUMENT, as in `jobSpec.workerPoolSpecs[0].replicaCount: TEXT`. */
#define place_fail(at, err, ...)                                                                   \
    (err_format(err, ERR_INVALID_ARGUMENT, __VA_ARGS__), place_prefix(at, err), err_false())
#define place_fail_null(at, err, ...) ((void)place_fail(at, err, __VA_ARGS__), (json_t *)NULL)

void place_prefix(const struct place *at, struct err *err);

/* Each of these fills `err` with one kind of failure. */
void place_wrong_kind(const struct place *at, const char *wanted, const json_t *found,
                      struct err *err);
void place_unknown_name(const struct place *at, const struct message_type *type, struct slice name,
                        struct err *err);
void place_unknown_number(const struct place *at, const struct message_type *type,
                          enum api_version version, uint32_t number, struct err *err);

/* Appends that the client may be newer than our descriptors. */
void place_blame_age(struct err *err);
