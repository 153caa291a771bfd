#include "platform/executor/kubernetes/config.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/text.h"
#include "platform/executor/accelerators.h"
#include "runner/reference.h"

#define LABEL_MAX_BYTES 63
#define MOST_OVERCOMMIT 1000
#define IMAGE_USER 65532 /* of deploy/Containerfile */

#define PLACEMENT_FIELDS(base)                                                                     \
    {"node_selector", FIELD_MAP, (base) + offsetof(struct placement, node_selector)},              \
        {"tolerations", FIELD_OBJECTS, (base) + offsetof(struct placement, tolerations)},          \
        {"resources", FIELD_MAP, (base) + offsetof(struct placement, resources)},                  \
        {"labels", FIELD_MAP, (base) + offsetof(struct placement, labels)},                        \
        {"annotations", FIELD_MAP, (base) + offsetof(struct placement, annotations)},              \
        {"pod", FIELD_MAP, (base) + offsetof(struct placement, pod)},                              \
    {                                                                                              \
        "container", FIELD_MAP, (base) + offsetof(struct placement, container)                     \
    }

static const struct field placement_fields[] = {PLACEMENT_FIELDS(0), {0}};

static const struct field accelerator_fields[] = {
    PLACEMENT_FIELDS(0),
    {"resource", FIELD_TEXT, offsetof(struct placement, resource)},
    {0},
};

static const struct field mount_fields[] = {
    {"path", FIELD_TEXT, offsetof(struct extra_mount, path), true},
    {"volume", FIELD_MAP, offsetof(struct extra_mount, volume), true},
    {"read_only", FIELD_SWITCH, offsetof(struct extra_mount, read_only)},
    {0},
};

#define AT(member) offsetof(struct kube_config, member)

static const struct field config_fields[] = {
    {"image", FIELD_TEXT, AT(image), true},
    {"kubeconfig", FIELD_TEXT, AT(source.kubeconfig)},
    {"context", FIELD_TEXT, AT(source.context)},
    {"namespace", FIELD_TEXT, AT(namespace)},
    PLACEMENT_FIELDS(AT(placement)),
    {"machine_types", FIELD_MAP, AT(machine_types)},
    {"accelerators", FIELD_MAP, AT(accelerators)},
    {"spot", FIELD_MAP, AT(spot)},
    {"buckets", FIELD_MAP, AT(buckets)},
    {"buckets_path", FIELD_TEXT, AT(buckets_path)},
    {"cache", FIELD_MAP, AT(cache)},
    {"mounts", FIELD_OBJECTS, AT(mounts)},
    {"pull_secrets", FIELD_TEXTS, AT(pull_secrets)},
    {"user", FIELD_COUNT, AT(user)},
    {"group", FIELD_COUNT, AT(group)},
    {"restricted", FIELD_SWITCH, AT(restricted)},
    {"overcommit", FIELD_NUMBER, AT(overcommit)},
    {"reserved_cpus", FIELD_NUMBER, AT(reserved_cpus)},
    {"reserved_memory_gib", FIELD_NUMBER, AT(reserved_memory_gib)},
    {"gang_seconds", FIELD_COUNT, AT(gang_seconds)},
    {0},
};

/* YAML reads `gpu: true` as no text, and the API server would refuse every job for it. */
static bool check_texts(const char *name, json_t *map, struct err *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value)
        if (!json_is_string(value))
            return err_set(err, ERR_INVALID_ARGUMENT, "%s: \"%s\" must be text; put it in quotes",
                           name, text_shown(slice_of(key)).text);
    return true;
}

static bool check_placement(const struct placement *p, struct err *err)
{
    return check_texts("node_selector", p->node_selector, err) &&
           check_texts("labels", p->labels, err) && check_texts("annotations", p->annotations, err);
}

static bool read_placement(const json_t *object, const struct field *fields, struct err *err)
{
    struct placement placement = {0};
    return fields_read(object, fields, &placement, err) && check_placement(&placement, err);
}

static bool check_placements(const struct kube_config *c, struct err *err)
{
    const char *name;
    json_t *object;
    json_object_foreach(c->machine_types, name, object)
        if (!read_placement(object, placement_fields, err))
            return err_wrap(err, "machine_types: %s", text_shown(slice_of(name)).text);
    json_object_foreach(c->accelerators, name, object)
        if (!accelerator_check_name(name, err) || !read_placement(object, accelerator_fields, err))
            return err_wrap(err, "accelerators: %s", text_shown(slice_of(name)).text);
    return check_placement(&c->placement, err) &&
           (read_placement(c->spot, placement_fields, err) || err_wrap(err, "spot"));
}

static bool check_volume(const char *name, json_t *volume, struct err *err)
{
    return !volume ||
           (json_object_size(volume) == 1 &&
            json_is_object(json_object_iter_value(json_object_iter(volume)))) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" must be a volume without its name, such as "
                   "{persistentVolumeClaim: {claimName: data}}",
                   name);
}

static bool check_volumes(const struct kube_config *c, struct err *err)
{
    for (size_t i = 0; i < json_array_size(c->mounts); i++) {
        struct extra_mount mount = {0};
        if (!fields_read(json_array_get(c->mounts, i), mount_fields, &mount, err) ||
            !check_volume("volume", mount.volume, err) ||
            (*mount.path != '/' &&
             !err_set(err, ERR_INVALID_ARGUMENT, "\"path\" must start with /")))
            return err_wrap(err, "mounts[%zu]", i);
    }
    if (*c->buckets_path == '/' || strstr(c->buckets_path, ".."))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"buckets_path\" must be a path inside the volume, such as home/buckets");
    return check_volume("buckets", c->buckets, err) && check_volume("cache", c->cache, err);
}

static bool check_names(const struct kube_config *c, struct err *err)
{
    size_t size = c->namespace ? strspn(c->namespace, "abcdefghijklmnopqrstuvwxyz0123456789-") : 0;
    if (c->namespace && (!size || size > LABEL_MAX_BYTES || c->namespace[size]))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"namespace\" must be of small letters, digits and dashes");
    struct arena arena = {0};
    bool ok = reference_parse(&arena, slice_of(c->image), &(struct reference){0}, err) ||
              err_wrap(err, "\"image\" is not the name of an image");
    arena_fini(&arena);
    return ok;
}

static bool check_numbers(const struct kube_config *c, struct err *err)
{
    if (c->overcommit < 1 || c->overcommit > MOST_OVERCOMMIT)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"overcommit\" must be from 1 to %d",
                       MOST_OVERCOMMIT);
    if (c->reserved_cpus < 0 || c->reserved_memory_gib < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "what is reserved cannot be negative");
    if (c->user > INT32_MAX || c->group > INT32_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"user\" and \"group\" must be at most %d",
                       INT32_MAX);
    return c->user || !c->restricted ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"restricted\" needs a \"user\" other than root");
}

bool kube_config_read(const json_t *section, struct kube_config *config, struct err *err)
{
    /* What a job writes in a shared folder must be the server's own. */
    bool shares = json_is_object(json_object_get(section, "buckets"));
    *config = (struct kube_config){.buckets_path = "",
                                   .user = shares ? geteuid() : IMAGE_USER,
                                   .group = shares ? getegid() : IMAGE_USER,
                                   .overcommit = 1,
                                   .reserved_cpus = 0.5,
                                   .reserved_memory_gib = 1,
                                   .gang_seconds = 300};
    if (!json_object_get(section, "image"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"image\" is needed: Trainyard's own, built from deploy/Containerfile");
    return fields_read(section, config_fields, config, err) && check_names(config, err) &&
           check_numbers(config, err) && check_placements(config, err) &&
           check_volumes(config, err);
}

struct placement kube_config_placement(const json_t *object)
{
    struct placement placement = {0};
    struct err checked;
    (void)!fields_read(object, accelerator_fields, &placement, &checked);
    return placement;
}

struct extra_mount kube_config_mount(const json_t *object)
{
    struct extra_mount mount = {0};
    struct err checked;
    (void)!fields_read(object, mount_fields, &mount, &checked);
    return mount;
}

const char *kube_config_resource(const struct kube_config *config, const char *accelerator)
{
    const char *own =
        kube_config_placement(json_object_get(config->accelerators, accelerator)).resource;
    return own ? own : accelerator_is_tpu(accelerator) ? "google.com/tpu" : "nvidia.com/gpu";
}

/* Its own name comes before any pattern. */
static const json_t *find_machine_type(const struct kube_config *config, const char *name)
{
    const char *pattern;
    json_t *object = json_object_get(config->machine_types, name);
    if (object)
        return object;
    json_object_foreach(config->machine_types, pattern, object)
        if (fnmatch(pattern, name, 0) == 0)
            return object;
    return NULL;
}

void kube_config_layers(const struct kube_config *config, const struct post *post, bool is_spot,
                        struct placement layers[PLACEMENT_LAYERS])
{
    layers[0] = config->placement;
    layers[1] = kube_config_placement(
        post->machine_type ? find_machine_type(config, post->machine_type) : NULL);
    layers[2] = kube_config_placement(
        post->accelerator_count ? json_object_get(config->accelerators, post->accelerator) : NULL);
    layers[3] = kube_config_placement(is_spot ? config->spot : NULL);
}
