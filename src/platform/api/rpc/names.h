/* names.h: resource names from callers, checked, authorised and put in their stored form.
 *
 * Every part of a name is letters, digits, dashes and underscores, so a name that passes cannot
 * reach outside its project or its collection. */
#pragma once
#include "platform/api/rpc/rpc.h"

#define NAME_MAX_ID_BYTES 128

struct name {
    const char *text; /* with the project's number */
    const char *location;
    const char *below; /* what follows the location and its slash; may be "" */
    bool is_anywhere;  /* the location is "-" */
};

enum reach { ONE_REGION, ANY_REGION };

/* Reads projects/P/locations/L/BELOW, and checks the method's permission in P. `pattern` is what
 * BELOW must be, with a star for each id; NULL takes anything. Fails with INVALID_ARGUMENT, or as
 * call_allow does. */
MUST_USE bool name_allow(struct rpc *rpc, const char *text, const char *pattern, enum reach reach,
                         struct name *name, struct err *err);

/* The same for projects/P alone. */
MUST_USE bool name_allow_project(struct rpc *rpc, const char *text, struct err *err);

MUST_USE bool name_check_id(struct slice id, struct err *err);
const char *name_new_id(struct call *call); /* 19 random digits, as Google's have */

struct name name_of_location(struct call *call, const struct name *name); /* the one it lies in */
struct name name_of_child(struct call *call, const struct name *parent, const char *collection,
                          const char *id);

/* The collection of that name under `parent`, in every region. */
const char *name_collection(struct call *call, const struct name *parent, const char *collection);

/* resource_get, in every region if the name says so. */
MUST_USE json_t *name_fetch(const struct call *call, struct txn *t, const struct name *name,
                            struct err *err);
