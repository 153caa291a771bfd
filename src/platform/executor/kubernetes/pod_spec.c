#include "platform/executor/kubernetes/pod_spec.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "platform/executor/engine.h"
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/remote/lease.h"
#include "runner/pod.h"

#define TICKET_FOLDER "/run/trainyard"
#define LEAST_MILLICPUS 10
#define LEAST_BYTES (16 * MIB)
#define CLOSING_SECONDS 30 /* after a replica's own grace, for its outputs and its last lines */
#define MOST_PREFERRED 10
#define MOST_WEIGHT 100

/* What an outpost may use beside its replicas' own. It asks for none of it, so that a pod is no
 * larger than what the queue has counted. */
#define OUTPOST_MILLICPUS 1000
#define OUTPOST_BYTES (512 * MIB)
#define OUTPOST_SHARED_BYTES (32 * MIB) /* where a replica is in its container */

struct draft {
    const struct blueprint *blueprint;
    const struct kube_config *config;
    const struct post *post;
    const struct placement *layers;
    struct gang_name name;
    json_t *volumes, *mounts; /* the latter, of every container that works */
};

/* What a container runs. */
struct load {
    double cpus;
    uint64_t memory_bytes;
    unsigned accelerator_count;
    size_t replica_count;
};

/* Objects merge, lists grow, null removes, and all else replaces. */
static void overlay(json_t *object, json_t *over)
{
    const char *key;
    json_t *value;
    json_object_foreach(over, key, value) {
        json_t *old = json_object_get(object, key), *copy = json_deep_copy(value);
        if (json_is_null(value))
            json_object_del(object, key);
        else if (json_is_object(old) && json_is_object(value))
            overlay(old, value);
        else if (json_array_extend(old, copy) != 0)
            json_object_set(object, key, copy);
        json_decref(copy);
    }
}

static void overlay_new(json_t *object, json_t *over)
{
    overlay(object, over);
    json_decref(over);
}

/* It takes the source. */
static void add_volume(struct draft *d, const char *name, json_t *source)
{
    json_object_set_new(source, "name", json_string(name));
    json_array_append_new(d->volumes, source);
}

static json_t *new_mount(const char *volume, const char *path, const char *inside, bool read_only)
{
    return json_pack("{ss ss ss* sb}", "name", volume, "mountPath", path, "subPath", inside,
                     "readOnly", read_only);
}

static void mount(struct draft *d, const char *volume, const char *path, const char *inside,
                  bool read_only)
{
    json_array_append_new(d->mounts, new_mount(volume, path, inside, read_only));
}

static bool has_only_our_servers(const struct post *post)
{
    for (size_t i = 0; i < post->replica_count; i++)
        if (!post->replicas[i].is_our_server)
            return false;
    return post->replica_count;
}

/* A pod has its project's part of a volume alone. One that only loads a model, which can run code,
 * has no bucket, and can plant nothing for the project's jobs. Doctor's is of no project. */
static void add_storage(struct draft *d)
{
    const struct kube_config *c = d->config;
    const char *project = d->blueprint->order->project_id;
    bool is_wary = has_only_our_servers(d->post);
    if (c->buckets && !is_wary) {
        struct path inside = path_format("%s%s%s", c->buckets_path,
                                         *c->buckets_path && *project ? "/" : "", project);
        add_volume(d, "buckets", json_deep_copy(c->buckets));
        mount(d, "buckets", path_join(POD_BUCKETS, project).text, inside.text, !*project);
        struct path lease = lease_folder(c->buckets_path, d->blueprint->order->id);
        if (*project)
            mount(d, "buckets", lease_folder(POD_BUCKETS, d->blueprint->order->id).text,
                  lease.text + !*c->buckets_path, false);
    }
    if (c->cache) {
        add_volume(d, "cache", json_deep_copy(c->cache));
        mount(d, "cache", POD_CACHE, path_format("%s%s", project, is_wary ? ".models" : "").text,
              false);
    }
    for (size_t i = 0; i < json_array_size(c->mounts); i++) {
        struct extra_mount extra = kube_config_mount(json_array_get(c->mounts, i));
        struct path name = path_format("mount-%zu", i);
        add_volume(d, name.text, json_deep_copy(extra.volume));
        mount(d, name.text, extra.path, NULL, extra.read_only || is_wary);
    }
}

static void add_volumes(struct draft *d)
{
    add_volume(d, "ticket",
               json_pack("{s{ss s[{ss ss}]}}", "secret", "secretName", d->name.text, "items", "key",
                         TICKET_KEY, "path", TICKET_KEY));
    add_volume(d, "own", json_pack("{s{}}", "emptyDir"));
    mount(d, "own", POD_FOLDER, NULL, false);
    /* PyTorch's loaders need far more than the usual 64 MiB. It counts as the pod's memory. */
    add_volume(d, "shm", json_pack("{s{ss}}", "emptyDir", "medium", "Memory"));
    mount(d, "shm", "/dev/shm", NULL, false);
    add_storage(d);
}

static json_t *new_amounts(double millicpus, double bytes)
{
    return json_pack("{so so}", "cpu", json_sprintf("%.0fm", floor(millicpus)), "memory",
                     json_sprintf("%.0fKi", floor(bytes / KIB)));
}

static json_t *new_resources(const struct draft *d, struct load load, uint64_t spare_bytes)
{
    if (!load.replica_count)
        return json_pack("{so so}", "requests", new_amounts(0, 0), "limits",
                         new_amounts(OUTPOST_MILLICPUS, OUTPOST_BYTES));
    double millicpus = fmax(load.cpus * 1000, LEAST_MILLICPUS), share = 1 / d->config->overcommit,
           bytes = (double)MAX(load.memory_bytes, LEAST_BYTES);
    json_t *limits = new_amounts(millicpus, bytes + (double)spare_bytes);
    if (!load.memory_bytes)
        json_object_del(limits, "memory");
    if (load.accelerator_count)
        json_object_set_new(limits, kube_config_resource(d->config, d->post->accelerator),
                            json_sprintf("%u", load.accelerator_count));
    for (size_t i = 0; i < PLACEMENT_LAYERS; i++)
        overlay(limits, d->layers[i].resources);
    return json_pack("{so so}", "requests", new_amounts(millicpus * share, bytes * share), "limits",
                     limits);
}

/* As root, the runner takes on the image's USER, and hands what that wrote back to ours. */
static json_t *new_confinement(bool is_root)
{
    json_t *capabilities = json_pack("{s[s]}", "drop", "ALL"), *added = json_array();
    for (const char *const *name = engine_capabilities; is_root && *name; name++)
        json_array_append_new(added, json_string(*name));
    json_array_append_new(added, json_string("NET_BIND_SERVICE"));
    json_object_set_new(capabilities, "add", added);
    json_t *context =
        json_pack("{sb so}", "allowPrivilegeEscalation", false, "capabilities", capabilities);
    if (is_root)
        overlay_new(context, json_pack("{si si sb}", "runAsUser", 0, "runAsGroup", 0,
                                       "runAsNonRoot", false));
    return context;
}

static json_t *new_variable(const char *name, const char *value)
{
    return json_pack("{ss ss}", "name", name, "value", value);
}

/* It takes the command. */
static json_t *new_container(const struct draft *d, const char *name, json_t *command,
                             struct load load, bool is_ours)
{
    json_t *env = json_array();
    if (!load.accelerator_count) /* CUDA's images ask for all, which NVIDIA's runtime would obey */
        json_array_append_new(env, new_variable("NVIDIA_VISIBLE_DEVICES", "void"));
    return json_pack("{ss ss so so so so so}", "name", name, "image", d->config->image, "command",
                     command, "env", env, "resources",
                     new_resources(d, load, is_ours ? OUTPOST_SHARED_BYTES : 0), "volumeMounts",
                     json_deep_copy(d->mounts), "securityContext",
                     new_confinement(is_ours ? !d->config->user : !d->config->restricted));
}

static void add_sites_wishes(const struct draft *d, json_t *container)
{
    for (size_t i = 0; i < PLACEMENT_LAYERS; i++)
        overlay(container, d->layers[i].container);
}

static struct load load_of(const struct post_replica *r)
{
    return (struct load){r->cpus, r->memory_bytes, r->accelerator_count, 1};
}

static const json_t *what_is_known(const struct draft *d, const struct post_replica *r)
{
    return json_object_get(d->blueprint->images, r->reference.whole);
}

/* With Always, the kubelet asks the registry with this project's login, whatever the node holds. */
static json_t *new_tenant(const struct draft *d, size_t index)
{
    const struct post_replica *r = &d->post->replicas[index];
    json_t *command = json_pack("[sso]", POD_RUNNER, "lodge", json_sprintf(POD_DOOR_FORMAT, index));
    json_t *container =
        new_container(d, path_format("image-%zu", index).text, command, load_of(r), false);
    const char *name = json_get_string(what_is_known(d, r), "name");
    overlay_new(container, json_pack("{ss ss}", "image", *name ? name : r->reference.whole,
                                     "imagePullPolicy", r->is_local ? "Never" : "Always"));
    if (d->config->restricted) /* it can make none for itself */
        overlay_new(container,
                    json_pack("{s[o]}", "volumeMounts", new_mount("own", "/gcs", "gcs", false)));
    add_sites_wishes(d, container);
    return container;
}

static json_t *new_outpost(const struct draft *d)
{
    struct load load = {0};
    json_t *env =
        json_pack("[{ss s{s{ss}}} {ss s{s{ss}}}]", "name", "TRAINYARD_POD_IP", "valueFrom",
                  "fieldRef", "fieldPath", "status.podIP", "name", POD_NODE_VARIABLE, "valueFrom",
                  "fieldRef", "fieldPath", "spec.nodeName");
    for (size_t i = 0; i < d->post->replica_count; i++) {
        const struct post_replica *r = &d->post->replicas[i];
        if (r->needs_container)
            json_array_append_new(
                env, new_variable(path_format(POD_IMAGE_FORMAT, i).text,
                                  json_get_string(what_is_known(d, r), "description")));
        else
            load = (struct load){load.cpus + r->cpus, load.memory_bytes + r->memory_bytes,
                                 load.accelerator_count + r->accelerator_count,
                                 load.replica_count + 1};
    }
    json_t *command =
        json_pack("[ss ss ss ss s*]", "trainyard", "outpost", "--ticket",
                  TICKET_FOLDER "/" TICKET_KEY, "--address", "$(TRAINYARD_POD_IP)", "--post-from",
                  "JOB_COMPLETION_INDEX", d->blueprint->diagnoses ? "--diagnose" : NULL);
    json_t *container = new_container(d, OUTPOST_CONTAINER, command, load, true);
    overlay_new(container, json_pack("{so s[o]}", "env", env, "volumeMounts",
                                     new_mount("ticket", TICKET_FOLDER, NULL, true)));
    add_sites_wishes(d, container);
    return container;
}

/* The kubelet starts them in order, so the outpost dials only once the images have been pulled. */
static void add_containers(const struct draft *d, json_t *spec)
{
    json_t *containers = json_array();
    for (size_t i = 0; i < d->post->replica_count; i++)
        if (d->post->replicas[i].needs_container)
            json_array_append_new(containers, new_tenant(d, i));
    if (json_array_size(containers)) {
        json_t *command = json_pack("[ssss]", "trainyard", "outpost", "--furnish", POD_RUNNER);
        json_t *furnisher = new_container(d, "furnish", command, (struct load){0}, true);
        add_sites_wishes(d, furnisher);
        json_object_set_new(spec, "initContainers", json_pack("[o]", furnisher));
    }
    json_array_append_new(containers, new_outpost(d));
    json_object_set_new(spec, "containers", containers);
}

static void add_affinity(json_t *spec, const char *kind, json_t *terms)
{
    overlay_new(spec, json_pack("{s{s{so}}}", "affinity", "nodeAffinity", kind, terms));
}

/* GPU nodes are commonly tainted with their resource's name. */
static void seek_accelerator(const struct draft *d, json_t *spec)
{
    const char *accelerator = d->post->accelerator, *label;
    overlay_new(spec, json_pack("{s[{ss ss ss}]}", "tolerations", "key",
                                kube_config_resource(d->config, accelerator), "operator", "Exists",
                                "effect", "NoSchedule"));
    json_t *terms = json_array(), *values;
    json_object_foreach(json_object_get(d->blueprint->accelerator_labels, accelerator), label,
                        values)
        json_array_append_new(terms, json_pack("{s[{ss ss sO}]}", "matchExpressions", "key", label,
                                               "operator", "In", "values", values));
    if (json_array_size(terms))
        add_affinity(spec, "requiredDuringSchedulingIgnoredDuringExecution",
                     json_pack("{sO}", "nodeSelectorTerms", terms));
    json_decref(terms);
}

static void add_preference(json_t *spec, size_t weight, const char *relation, json_t *node)
{
    add_affinity(spec, "preferredDuringSchedulingIgnoredDuringExecution",
                 json_pack("[{si s{s[{ss ss s[O]}]}}]", "weight", (int)weight, "preference",
                           "matchFields", "key", "metadata.name", "operator", relation, "values",
                           node));
}

static void prefer_nodes(json_t *spec, const json_t *names)
{
    for (size_t i = 0; i < MIN(json_array_size(names), MOST_PREFERRED); i++)
        add_preference(spec, MOST_WEIGHT / 2 - 4 * i, "In", json_array_get(names, i));
}

/* Kubernetes takes a while to notice that a node has gone. A term can name only one. */
static void avoid_nodes(json_t *spec, const json_t *names)
{
    for (size_t i = 0; i < MIN(json_array_size(names), MOST_PREFERRED); i++)
        add_preference(spec, MOST_WEIGHT, "NotIn", json_array_get(names, i));
}

static json_t *new_pull_secrets(const struct draft *d)
{
    json_t *secrets = json_pack("[{ss}]", "name", d->name.text);
    for (size_t i = 0; i < json_array_size(d->config->pull_secrets); i++)
        json_array_append_new(
            secrets, json_pack("{sO}", "name", json_array_get(d->config->pull_secrets, i)));
    return secrets;
}

json_t *pod_spec_new(const struct blueprint *b, const struct post *post,
                     const struct placement layers[PLACEMENT_LAYERS])
{
    const struct kube_config *c = b->config;
    struct draft d = {
        b,           c, post, layers, manifest_gang_name(b->site_id, b->order->id), json_array(),
        json_array()};
    add_volumes(&d);
    json_t *spec =
        json_pack("{ss sb sb sI so so s{sI sI sb s{ss}}}", "restartPolicy", "Never",
                  "automountServiceAccountToken", false, "enableServiceLinks", false,
                  "terminationGracePeriodSeconds",
                  (json_int_t)ceil(b->order->grace_seconds) + CLOSING_SECONDS, "imagePullSecrets",
                  new_pull_secrets(&d), "volumes", d.volumes, "securityContext", "runAsUser",
                  (json_int_t)c->user, "runAsGroup", (json_int_t)c->group, "runAsNonRoot",
                  c->user != 0, "seccompProfile", "type", "RuntimeDefault");
    add_containers(&d, spec);
    if (post->accelerator_count)
        seek_accelerator(&d, spec);
    prefer_nodes(spec, b->order->preferred_nodes);
    avoid_nodes(spec, b->order->avoided_nodes);
    for (size_t i = 0; i < PLACEMENT_LAYERS; i++) {
        overlay_new(spec, json_pack("{sO* sO*}", "nodeSelector", layers[i].node_selector,
                                    "tolerations", layers[i].tolerations));
        overlay(spec, layers[i].pod);
    }
    json_decref(d.mounts);
    return spec;
}

void pod_spec_number(json_t *spec, size_t first_post)
{
    const json_t *containers = json_object_get(spec, "containers");
    for (size_t i = 0; i < json_array_size(containers); i++) {
        json_t *container = json_array_get(containers, i);
        if (strcmp(json_get_string(container, "name"), OUTPOST_CONTAINER) == 0)
            overlay_new(container,
                        json_pack("{s[so]}", "command", "--post", json_sprintf("%zu", first_post)));
    }
}
