#include "platform/executor/remote/settings.h"

#include <unistd.h>

#include "base/fields.h"

#define LOCAL_KIND "local"
#define DEFAULT_LOST_SECONDS 60
#define LEAST_LOST_SECONDS 3
#define MOST_LOST_SECONDS 86400
#define MOST_KINDS 8

static const char *const runtime_names[] = {
    [RUNTIME_AUTO] = "auto", [RUNTIME_HOST] = "host", [RUNTIME_CONTAINER] = "container"};

static const char *const gcs_names[] = {
    [GCS_SHARED] = "shared", [GCS_STAGED] = "stage", [GCS_MOUNTED] = "mount"};

struct section {
    const char *kind, *address, *listen;
    uint64_t lost_seconds;
    json_t *nodes, *node, *of_kinds[MOST_KINDS];
};

#define IN_SECTION(name, kind)                                                                     \
    {                                                                                              \
#name, kind, offsetof(struct section, name)                                                \
    }
#define IN_NODE(name, kind)                                                                        \
    {                                                                                              \
#name, kind, offsetof(struct node_config, name)                                            \
    }

static const struct field section_fields[] = {
    IN_SECTION(kind, FIELD_TEXT),          IN_SECTION(address, FIELD_TEXT),
    IN_SECTION(listen, FIELD_TEXT),        IN_SECTION(nodes, FIELD_OBJECTS),
    IN_SECTION(lost_seconds, FIELD_COUNT), IN_SECTION(node, FIELD_MAP),
};

static const struct field node_fields[] = {
    IN_NODE(folder, FIELD_TEXT),    IN_NODE(cache, FIELD_TEXT),
    IN_NODE(buckets, FIELD_TEXT),   IN_NODE(runtime, FIELD_TEXT),
    IN_NODE(limits, FIELD_SWITCH),  IN_NODE(images, FIELD_MAP),
    IN_NODE(python, FIELD_MAP),     IN_NODE(sandbox, FIELD_MAP),
    IN_NODE(containers, FIELD_MAP), IN_NODE(gpus, FIELD_MAP),
    IN_NODE(variables, FIELD_MAP),  IN_NODE(gcs, FIELD_TEXT),
    IN_NODE(staging, FIELD_MAP),    {0},
};

static bool read_section(const json_t *object, struct section *section, struct err *err)
{
    struct field fields[COUNT_OF(section_fields) + MOST_KINDS + 1] = {{0}};
    memcpy(fields, section_fields, sizeof section_fields);
    for (size_t i = 0; cluster_kinds[i]; i++)
        fields[COUNT_OF(section_fields) + i] =
            (struct field){cluster_kinds[i]->name, FIELD_MAP,
                           offsetof(struct section, of_kinds) + i * sizeof(json_t *)};
    return fields_read(object, fields, section, err);
}

static bool choose_kind(const struct section *section, struct executor_config *config,
                        struct err *err)
{
    struct nearest nearest = {.word = slice_of(section->kind ? section->kind : "")};
    nearest_offer(&nearest, SLICE(LOCAL_KIND));
    err_format(err, ERR_INVALID_ARGUMENT, "\"kind\" must be " LOCAL_KIND);
    for (size_t i = 0; cluster_kinds[i]; i++) {
        const char *name = cluster_kinds[i]->name;
        if (slice_equal(nearest.word, slice_of(name))) {
            config->kind = cluster_kinds[i];
            config->section = section->of_kinds[i];
            return true;
        }
        nearest_offer(&nearest, slice_of(name));
        err_append(err, "%s %s", cluster_kinds[i + 1] ? "," : " or", name);
    }
    nearest_suggest(&nearest, err);
    return false;
}

static bool read_address(const char *name, const char *text, struct host_port *out, struct err *err)
{
    return !text || host_port_parse(slice_of(text), out) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" must be like head.example.org, 10.0.0.1:%d or [fd00::1]:%d", name,
                   OUTPOST_DEFAULT_PORT, OUTPOST_DEFAULT_PORT);
}

static bool read_config(const json_t *object, struct executor_config *config, struct err *err)
{
    struct section section = {.lost_seconds = DEFAULT_LOST_SECONDS};
    if (!read_section(object, &section, err))
        return false;
    if (!json_object_size(object) || strcmp(json_get_string(object, "kind"), LOCAL_KIND) == 0)
        return true;
    *config = (struct executor_config){.address.port = OUTPOST_DEFAULT_PORT,
                                       .lost_seconds = section.lost_seconds,
                                       .nodes = section.nodes,
                                       .node = section.node};
    gethostname(config->address.host, sizeof config->address.host - 1);
    if (!choose_kind(&section, config, err) ||
        !read_address("address", section.address, &config->address, err))
        return false;
    config->listen.port = config->address.port;
    if (config->lost_seconds < LEAST_LOST_SECONDS || config->lost_seconds > MOST_LOST_SECONDS)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"lost_seconds\" must be from %d to %d",
                       LEAST_LOST_SECONDS, MOST_LOST_SECONDS);
    struct node_config node;
    return read_address("listen", section.listen, &config->listen, err) &&
           (node_config_read(config->node, &node, err) || err_wrap(err, "node"));
}

bool executor_config_read(const json_t *section, struct executor_config *config, struct err *err)
{
    *config = (struct executor_config){0};
    return read_config(section, config, err) || err_wrap(err, "executor");
}

static size_t runtime_named(const char *name)
{
    size_t i = 0;
    while (i < COUNT_OF(runtime_names) && strcmp(runtime_names[i], name) != 0)
        i++;
    return i;
}

enum gcs_way node_config_gcs(const struct node_config *node)
{
    size_t i = 0;
    while (i < COUNT_OF(gcs_names) && strcmp(gcs_names[i], node->gcs) != 0)
        i++;
    return (enum gcs_way)i;
}

static bool check_path(const char *name, const char *path, struct err *err)
{
    return !path || *path == '/' ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be a path that starts with /", name);
}

static bool check_variables(json_t *variables, struct err *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value)
        if (!json_is_string(value) || !*name || strchr(name, '='))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "\"variables\" must be like {NCCL_DEBUG: INFO, RETRIES: \"3\"}");
    return true;
}

bool node_config_read(const json_t *object, struct node_config *node, struct err *err)
{
    *node = (struct node_config){
        .runtime = runtime_names[RUNTIME_AUTO], .gcs = gcs_names[GCS_SHARED], .limits = true};
    return fields_read(object, node_fields, node, err) && check_path("folder", node->folder, err) &&
           check_path("cache", node->cache, err) && check_path("buckets", node->buckets, err) &&
           check_variables(node->variables, err) &&
           (node_config_gcs(node) < COUNT_OF(gcs_names) ||
            err_set(err, ERR_INVALID_ARGUMENT, "\"gcs\" must be shared, stage or mount")) &&
           (runtime_named(node->runtime) < COUNT_OF(runtime_names) ||
            err_set(err, ERR_INVALID_ARGUMENT, "\"runtime\" must be auto, host or container"));
}

static void overlay(json_t *node, const json_t *over)
{
    json_t *copy = json_deep_copy(over);
    json_object_update_recursive(node, copy);
    json_decref(copy);
}

json_t *node_config_merge(const struct local_settings *local, const struct cluster *cluster,
                          const struct executor_config *config)
{
    json_t *node = json_pack(
        "{so ss so* so* so* so* so*}", "buckets", json_string_nocheck(local->buckets_folder),
        "runtime", runtime_names[local->runtime], "images", json_deep_copy(local->images), "python",
        json_deep_copy(local->python), "sandbox", json_deep_copy(local->sandbox), "containers",
        json_deep_copy(local->containers), "gpus", json_deep_copy(local->gpus));
    if (node && local->staging)
        json_object_set_new(node, "staging", json_deep_copy(local->staging));
    overlay(node, cluster->node_defaults);
    overlay(node, config->node);
    return node;
}

void node_config_extend(json_t *node, json_t *extras)
{
    const char *name;
    json_t *extra;
    json_object_foreach(extras, name, extra) {
        json_t *own = json_object_get(node, name);
        if (json_is_object(own) && json_is_object(extra))
            node_config_extend(own, extra);
        else if (json_array_extend(own, extra) != 0)
            json_object_set(node, name, extra);
    }
}

struct local_settings node_config_settings(const struct node_config *node)
{
    return (struct local_settings){.runtime = (enum runtime_choice)runtime_named(node->runtime),
                                   .images = node->images,
                                   .python = node->python,
                                   .sandbox = node->sandbox,
                                   .containers = node->containers,
                                   .gpus = node->gpus,
                                   .variables = node->variables,
                                   .staging = node->staging,
                                   .gcs = node_config_gcs(node),
                                   .has_outer_limits = !node->limits};
}
