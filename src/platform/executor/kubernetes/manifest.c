#include "platform/executor/kubernetes/manifest.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "platform/executor/engine.h"
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/kubernetes/pod_spec.h"

#define READABLE_BYTES 22

struct gang_name manifest_gang_name(const char *site_id, const char *gang)
{
    char readable[READABLE_BYTES + 1] = "";
    for (size_t i = 0; i < READABLE_BYTES && gang[i]; i++)
        readable[i] = (char)(isalnum((unsigned char)gang[i]) ? tolower(gang[i]) : '-');
    uint64_t hash = checksum_chain(checksum_of(site_id, strlen(site_id)), gang, strlen(gang));
    struct gang_name name;
    snprintf(name.text, sizeof name.text, "trainyard-%s-%012" PRIx64, readable, hash >> 16);
    return name;
}

static json_t *new_labels(const struct blueprint *b)
{
    return json_pack("{ss ss ss ss}", "app.kubernetes.io/managed-by", "trainyard", SITE_LABEL,
                     b->site_id, GANG_LABEL, manifest_gang_name(b->site_id, b->order->id).text,
                     "trainyard/project", b->order->project_id);
}

/* Only the logins that this gang's images need. */
static json_t *new_logins(const struct cluster_order *order)
{
    json_t *logins = json_object();
    for (const struct post *p = order->posts; p < order->posts + order->post_count; p++) {
        for (const struct post_replica *r = p->replicas; r < p->replicas + p->replica_count; r++) {
            if (!r->login)
                continue;
            struct slice password = slice_of(r->login), user = slice_take_until(&password, ':');
            json_object_set_new(
                logins, engine_login_key(r->reference.registry),
                json_pack("{ss% ss}", "username", user.data, user.size, "password", password.data));
        }
    }
    return json_pack("{so}", "auths", logins);
}

json_t *manifest_secret(const struct blueprint *b)
{
    json_t *logins = new_logins(b->order);
    char *text = json_dumps(logins, JSON_COMPACT);
    json_t *secret =
        json_pack("{ss ss s{ss so} ss sb s{ss ss}}", "apiVersion", "v1", "kind", "Secret",
                  "metadata", "name", manifest_gang_name(b->site_id, b->order->id).text, "labels",
                  new_labels(b), "type", "kubernetes.io/dockerconfigjson", "immutable", true,
                  "stringData", TICKET_KEY, b->order->ticket, ".dockerconfigjson", text);
    free(text);
    json_decref(logins);
    return secret;
}

static json_t *new_template(const struct blueprint *b, const struct post *post)
{
    struct placement layers[PLACEMENT_LAYERS];
    kube_config_layers(b->config, post, b->order->is_spot, layers);
    json_t *labels = json_object(),
           *notes = json_pack("{ss}", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    for (size_t i = 0; i < PLACEMENT_LAYERS; i++) {
        json_object_update(labels, layers[i].labels);
        json_object_update(notes, layers[i].annotations);
    }
    bool serves = false;
    for (size_t i = 0; i < post->replica_count; i++)
        serves |= post->replicas[i].serves;
    json_object_update_new(labels, new_labels(b));
    json_object_set_new(labels, "trainyard/role", json_string(serves ? "server" : "job"));
    return json_pack("{s{so so} so}", "metadata", "labels", labels, "annotations", notes, "spec",
                     pod_spec_new(b, post, layers));
}

/* Kubernetes is to replace no pod, and to end none because another has failed. Before 1.29 it does
 * replace them, and the server turns those away. It takes the template. */
static json_t *new_job(const struct blueprint *b, json_t *template, size_t first, size_t count)
{
    json_t *notes = json_pack("{so so}", FIRST_POST_NOTE, json_sprintf("%zu", first),
                              POST_COUNT_NOTE, json_sprintf("%zu", b->order->post_count));
    json_object_update(kube_get(template, "metadata.annotations"), notes);
    pod_spec_number(kube_get(template, "spec"), first);
    return json_pack(
        "{ss ss s{so sO so} s{ss sI sI si si so}}", "apiVersion", "batch/v1", "kind", "Job",
        "metadata", "name",
        json_sprintf("%s-%zu", manifest_gang_name(b->site_id, b->order->id).text, first), "labels",
        kube_get(template, "metadata.labels"), "annotations", notes, "spec", "completionMode",
        "Indexed", "completions", (json_int_t)count, "parallelism", (json_int_t)count,
        "backoffLimitPerIndex", 0, "backoffLimit", INT32_MAX, "template", template);
}

json_t *manifest_jobs(const struct blueprint *b)
{
    const struct cluster_order *order = b->order;
    json_t *jobs = json_array(), *template = new_template(b, order->posts);
    for (size_t first = 0, next = 1; first < order->post_count; next++) {
        json_t *other = next < order->post_count ? new_template(b, &order->posts[next]) : NULL;
        if (json_equal(template, other)) {
            json_decref(other);
            continue;
        }
        json_array_append_new(jobs, new_job(b, template, first, next - first));
        template = other;
        first = next;
    }
    return jobs;
}
