#include "cli/pool_flags.h"

#include "platform/control/pool/options.h"
#include "platform/control/pool/shapes.h"

/* An empty one adds nothing, so that an update can empty the list. */
static bool parse_item(void *field, const char *text, struct err *err)
{
    json_t **list = field;
    if (!*list)
        *list = json_array();
    if (*text)
        json_array_append_new(*list, json_of_slice(slice_of(text)));
    return true;
}

static bool parse_items(void *field, const char *text, struct err *err)
{
    parse_item(field, "", err);
    struct slice rest = slice_of(text), item;
    while (take_list_item(&rest, &item))
        if (item.size)
            json_array_append_new(*(json_t **)field, json_of_slice(item));
    return true;
}

#define FLAG(field) offsetof(struct pool_flags, field)

const struct flag pool_size_flags[] = {
    {"replicas", "N", "How many machines are reserved.", FLAG_SIZE, FLAG(replicas), 1,
     POOL_MAX_REPLICAS, .alias = "min-replicas"},
    {"max-replicas", "N", "How many it may grow to while the site has room.", FLAG_SIZE,
     FLAG(max_replicas), 1, POOL_MAX_REPLICAS},
    {"label", "NAME=VALUE", "May be repeated.", FLAG_CUSTOM, FLAG(labels),
     .parse = flag_parse_pair},
    {"no-wait", NULL, "Do not wait for its room, nor until it is warm.", FLAG_SWITCH,
     FLAG(no_wait)},
    {0},
};

const struct flag pool_warmth_flags[] = {
    {"image", "NAME", "Keep it pulled, or its environment built. May be repeated.", FLAG_CUSTOM,
     FLAG(images), .parse = parse_item},
    {"preload", "A,B", "Keep a Python waiting that has imported these modules.", FLAG_CUSTOM,
     FLAG(preload), .parse = parse_items},
    {"standbys", "N", "How many such Pythons wait for each image; 1 by default.", FLAG_SIZE,
     FLAG(standbys), 0, POOL_MAX_STANDBYS},
    {"data", "gs://PREFIX", "Keep these objects in memory. May be repeated.", FLAG_CUSTOM,
     FLAG(data), .parse = parse_item},
    {0},
};

void pool_flags_fini(struct pool_flags *f)
{
    json_decref(f->images);
    json_decref(f->preload);
    json_decref(f->data);
    json_decref(f->labels);
}

json_t *pool_flags_options(const struct pool_flags *f)
{
    return json_pack("{sO* sO* sO* so*}", "images", f->images, "preload", f->preload, "data",
                     f->data, "standbys",
                     f->standbys == STANDBYS_NOT_GIVEN ? NULL : json_of_count(f->standbys));
}

bool pool_flags_resize(const struct pool_flags *f, size_t least, size_t most, json_t *entry,
                       struct err *err)
{
    if (f->max_replicas && f->replicas > f->max_replicas)
        return err_set(err, ERR_INVALID_ARGUMENT, "--replicas cannot be more than --max-replicas");
    bool was_fixed = least == most;
    least = f->replicas ? f->replicas : f->max_replicas ? MIN(least, f->max_replicas) : least;
    most = f->max_replicas ? f->max_replicas : was_fixed ? least : MAX(most, least);
    json_object_set_new(entry, "replicaCount", json_of_count(least));
    if (most > least)
        json_object_set_new(entry, "autoscalingSpec",
                            json_pack("{so so}", "minReplicaCount", json_of_count(least),
                                      "maxReplicaCount", json_of_count(most)));
    return true;
}
