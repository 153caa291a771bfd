/* model_names.h: names in which a model may be followed by @NUMBER or @ALIAS. */
#pragma once
#include "platform/api/rpc/names.h"
#include "platform/registry/registry.h"

struct model_name {
    struct name model;
    const char *tag;   /* what follows the @; "" if there is none, or it is "-" */
    const char *below; /* what follows that, from its slash; may be "" */
};

/* name_allow for projects/P/locations/L/models/M[@TAG][/BELOW], where BELOW is like `pattern`. */
MUST_USE bool model_name_allow(struct rpc *rpc, const char *text, const char *pattern,
                               enum reach reach, struct model_name *name, struct err *err);

/* registry_find, in every region if the name says so. Finish the version in either case. */
MUST_USE bool model_name_fetch(struct call *call, struct txn *t, const struct model_name *name,
                               struct model_version *version, struct err *err);
