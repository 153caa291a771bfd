#include "platform/api/rpc/pool_mask.h"

#include "base/text.h"
#include "platform/control/pool/shapes.h"
#include "platform/schema/mask.h"

#define POOLS "resourcePools"
#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

enum counts { FIXED = 1, BOUNDS = 2 };

/* Takes one name, in either spelling, off the front of a path. */
static bool take_name(struct slice *path, const char *json_name, const char *proto_name)
{
    struct slice rest = *path, name = slice_take_until(&rest, '.');
    if (!slice_equal(name, slice_of(json_name)) && !slice_equal(name, slice_of(proto_name)))
        return false;
    *path = rest;
    return true;
}

/* Which counts a path names, or 0. */
static unsigned counts_of(struct slice path)
{
    if (!take_name(&path, POOLS, "resource_pools"))
        return 0;
    if (path.size == 0)
        return FIXED | BOUNDS;
    unsigned counts = take_name(&path, "replicaCount", "replica_count")         ? FIXED
                      : take_name(&path, "autoscalingSpec", "autoscaling_spec") ? BOUNDS
                                                                                : 0;
    return path.size ? 0 : counts;
}

static json_t *find_match(const json_t *stored, const json_t *wanted, size_t index)
{
    const json_t *id = json_object_get(wanted, "id");
    for (size_t i = 0; id && i < json_array_size(stored); i++)
        if (json_equal(id, json_object_get(json_array_get(stored, i), "id")))
            return json_array_get(stored, i);
    return id ? NULL : json_array_get(stored, index);
}

static void copy_member(const json_t *from, json_t *to, const char *key)
{
    if (json_object_get(from, key))
        json_object_set(to, key, json_object_get(from, key));
    else
        json_object_del(to, key);
}

static bool resize(const json_t *wanted, json_t *stored, unsigned counts, struct err *err)
{
    const json_t *machine = json_object_get(wanted, "machineSpec");
    if (!stored)
        return invalid(err, "there is no such resource pool, and an update cannot add one");
    if (machine && strcmp(shape_name_of(machine).text,
                          shape_name_of(json_object_get(stored, "machineSpec")).text) != 0)
        return invalid(err, "an update cannot change machineSpec");
    if (counts & BOUNDS)
        copy_member(wanted, stored, "autoscalingSpec");
    if (counts & FIXED)
        copy_member(wanted, stored, "replicaCount");
    else if (json_object_size(json_object_get(stored, "autoscalingSpec")))
        json_object_del(stored, "replicaCount"); /* which was the old minimum */
    return true;
}

static bool resize_all(const json_t *wanted, json_t *stored, unsigned counts, struct err *err)
{
    const json_t *pools = json_object_get(wanted, POOLS);
    if (json_array_size(pools) == 0)
        return invalid(err, "updateMask names " POOLS ", and the request has none");
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *one = json_array_get(pools, i);
        if (!resize(one, find_match(json_object_get(stored, POOLS), one, i), counts, err))
            return err_wrap(err, POOLS "[%zu]", i);
    }
    return true;
}

static bool update_path(const struct kind *kind, struct slice path, const json_t *wanted,
                        json_t *stored, struct err *err)
{
    struct slice rest = path;
    if (take_name(&rest, "displayName", "display_name") || take_name(&rest, "labels", "labels"))
        return mask_update(kind_type(kind), path_format("%.*s", (int)path.size, path.data).text,
                           wanted, stored, err);
    return invalid(err,
                   "an update cannot change \"%s\"; it can change displayName, labels, " POOLS
                   ".replicaCount and " POOLS ".autoscalingSpec",
                   text_shown(path).text);
}

bool pool_mask_update(const struct kind *kind, const char *mask, const json_t *wanted,
                      json_t *stored, struct err *err)
{
    if (!*mask)
        return invalid(err, "updateMask is required");
    unsigned counts = 0;
    for (struct slice rest = slice_of(mask); rest.size;) {
        struct slice path = slice_take_until(&rest, ',');
        counts |= counts_of(path);
        if (!counts_of(path) && !update_path(kind, path, wanted, stored, err))
            return false;
    }
    if (counts && !resize_all(wanted, stored, counts, err))
        return false;
    json_t *judged = json_deep_copy(stored); /* it loses what is output only */
    bool ok = kind_judge(kind, judged, err);
    copy_member(judged, stored, POOLS);
    json_decref(judged);
    return ok;
}
