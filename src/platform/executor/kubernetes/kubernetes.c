#include "platform/executor/kubernetes/kubernetes.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/executor/kubernetes/inquiry.h"
#include "platform/executor/kubernetes/survey.h"
#include "platform/executor/oci.h"
#include "runner/pod.h"

#define CONFLICT 409
#define INQUIRY_SECONDS                                                                            \
    3.0 /* that a wait lasts before its events are read, and between readings                      \
         */
#define INQUIRIES_IN_A_LOOK 4

static struct kubernetes *kubernetes_of(struct cluster *c)
{
    return (struct kubernetes *)c;
}

static bool kubernetes_survey(struct cluster *c, struct node_shape **shapes, size_t *count,
                              struct err *err)
{
    struct kubernetes *k = kubernetes_of(c);
    json_t *list = kube_api_list(k->api, &(struct kube_request){"GET", NODES_PATH}, err);
    if (!list)
        return false;
    json_decref(k->accelerator_labels);
    k->accelerator_labels = json_object();
    *shapes =
        survey_nodes(&k->config, json_object_get(list, "items"), k->accelerator_labels, count);
    json_decref(list);
    return true;
}

static bool kubernetes_check(struct cluster *c, const struct post *post, struct err *err)
{
    for (const struct post_replica *r = post->replicas; r < post->replicas + post->replica_count;
         r++) {
        if (r->is_isolated)
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "the project is isolated from the network, which cannot be enforced "
                           "from inside a pod");
        if (r->needs_entrypoint && r->is_local)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "a command is needed: the image %s is in no registry, so its ENTRYPOINT "
                           "is not known",
                           r->reference.whole);
    }
    return true;
}

/* Lest a pod get another kind of GPU than it asks for. A site that may not list nodes says where
 * each kind is. */
static bool learn_accelerators(struct kubernetes *k, const struct cluster_order *order,
                               struct err *err)
{
    for (const struct post *p = order->posts; p < order->posts + order->post_count; p++) {
        if (!p->accelerator_count || k->accelerator_labels ||
            json_object_get(k->config.accelerators, p->accelerator))
            continue;
        struct node_shape *shapes = NULL;
        bool ok = kubernetes_survey(&k->cluster, &shapes, &(size_t){0}, err);
        free(shapes);
        return ok || err_wrap(err, "finding nodes with %s", p->accelerator);
    }
    return true;
}

/* Nodes may reach a registry that we cannot, or have logins of their own. Then a command will do.
 */
static bool learn_image(const struct post_replica *r, json_t *images, struct err *err)
{
    const char *image = r->reference.whole, *digest, *description;
    if (!json_object_get(images, image)) {
        struct arena arena = {0};
        json_object_set_new(
            images, image,
            oci_describe(&arena, r, &digest, &description, err)
                ? json_pack("{ss++ ss}", "name", r->reference.repository, "@", digest,
                            "description", description)
                : json_pack("{so}", "failure", json_of_slice(slice_of(err->message))));
        arena_fini(&arena);
    }
    const char *failure = json_get_string(json_object_get(images, image), "failure");
    return !*failure || !r->needs_entrypoint ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "the ENTRYPOINT of the image %s could not be read from its registry (%s); check "
                   "its name and the project's login, or give a command",
                   image, failure);
}

static bool learn_images(const struct cluster_order *order, json_t *images, struct err *err)
{
    for (const struct post *p = order->posts; p < order->posts + order->post_count; p++)
        for (const struct post_replica *r = p->replicas; r < p->replicas + p->replica_count; r++)
            if (r->needs_container && !r->is_local && !learn_image(r, images, err))
                return false;
    return true;
}

static bool create(struct kubernetes *k, const char *path, const json_t *object, struct err *err)
{
    /* A mistake in what the site adds is then refused, and not dropped. */
    struct path strict = path_format("%s?fieldValidation=Strict", path);
    struct kube_request request = {"POST", strict.text, object};
    return kube_api_send(k->api, &request, err) || request.status == CONFLICT;
}

bool kubernetes_create(struct kubernetes *k, const struct blueprint *b, struct err *err)
{
    json_t *secret = manifest_secret(b), *jobs = manifest_jobs(b);
    bool ok = create(k, SECRETS_PATH, secret, err);
    for (size_t i = 0; ok && i < json_array_size(jobs); i++)
        ok = create(k, JOBS_PATH, json_array_get(jobs, i), err);
    json_decref(secret);
    json_decref(jobs);
    return ok;
}

static bool kubernetes_place(struct cluster *c, const struct cluster_order *order, struct err *err)
{
    struct kubernetes *k = kubernetes_of(c);
    json_t *images = json_object();
    bool ok = learn_accelerators(k, order, err) && learn_images(order, images, err) &&
              kubernetes_create(k,
                                &(struct blueprint){&k->config, k->setup->site_id, order, images,
                                                    k->accelerator_labels},
                                err);
    json_decref(images);
    return ok;
}

/* Left to itself, the API server would leave a Job's pods running. */
static bool kubernetes_end(struct cluster *c, const char *id, const char *folder, struct err *err)
{
    struct kubernetes *k = kubernetes_of(c);
    struct gang_name name = manifest_gang_name(k->setup->site_id, id);
    struct path jobs = path_format("%s?propagationPolicy=Background&labelSelector=%s%%3D%s",
                                   JOBS_PATH, GANG_LABEL, name.text),
                secret = path_join(SECRETS_PATH, name.text);
    struct kube_request request = {"DELETE", secret.text};
    json_object_del(k->inquiries, id);
    return kube_api_send(k->api, &(struct kube_request){"DELETE", jobs.text}, err) &&
           (kube_api_send(k->api, &request, err) || request.status == 404);
}

static json_t *watch(struct kubernetes *k, struct kube_watch **w, const char *path, struct err *err)
{
    if (!*w)
        *w = kube_watch_start(
            kube_api_new(&k->config.source, k->config.namespace),
            path_format("%s?labelSelector=%s%%3D%s", path, SITE_LABEL, k->setup->site_id).text,
            k->cluster.change_fd, err);
    return *w ? kube_watch_group(*w, GANG_LABEL, err) : NULL;
}

/* A failure is looked into once and at once, and a wait only as it drags on. */
static void inquire(struct kubernetes *k, struct sighting *s, struct lead lead, size_t *allowance)
{
    bool waits = s->state == CLUSTER_WAITING;
    json_t *last = json_object_get(k->inquiries, s->id);
    bool is_new = strcmp(json_get_string(last, "about"), s->reason) != 0;
    bool is_due = waits
                      ? !is_new && clock_seconds() > json_get_number(last, "time") + INQUIRY_SECONDS
                      : is_new;
    if (is_due && *allowance) {
        last = inquiry_follow(k->api, lead);
        --*allowance;
    } else {
        last = is_new ? json_object() : NULL;
    }
    if (last) {
        json_object_update_new(last,
                               json_pack("{ss sf}", "about", s->reason, "time", clock_seconds()));
        json_object_set_new(k->inquiries, s->id, last);
    }
    const json_t *known = json_object_get(k->inquiries, s->id);
    const char *clause = json_get_string(known, "clause");
    size_t size = strlen(s->reason);
    if (*clause && (waits || lead.container))
        snprintf(s->reason + size, sizeof s->reason - size, ": %s", clause);
    s->reason[text_utf8_prefix(slice_of(s->reason))] = '\0';
    s->lines = json_object_get(known, "lines");
}

static bool kubernetes_look(struct cluster *c, struct sighting *sightings, size_t count,
                            struct err *err)
{
    struct kubernetes *k = kubernetes_of(c);
    json_t *jobs = watch(k, &k->jobs, JOBS_PATH, err),
           *pods = jobs ? watch(k, &k->pods, PODS_PATH, err) : NULL;
    struct outlook_times times = {timestamp_now(), (double)k->config.gang_seconds};
    size_t allowance = INQUIRIES_IN_A_LOOK;
    for (struct sighting *s = sightings; pods && s < sightings + count; s++) {
        struct gang_name name = manifest_gang_name(k->setup->site_id, s->id);
        struct lead lead = outlook_of_gang(json_object_get(jobs, name.text),
                                           json_object_get(pods, name.text), times, s);
        if (lead.subject && s->state != CLUSTER_EVICTING)
            inquire(k, s, lead, &allowance);
    }
    bool ok = pods;
    json_decref(jobs);
    json_decref(pods);
    return ok;
}

static void kubernetes_free(struct cluster *c)
{
    struct kubernetes *k = kubernetes_of(c);
    kube_watch_stop(k->jobs);
    kube_watch_stop(k->pods);
    kube_api_free(k->api);
    json_decref(k->accelerator_labels);
    json_decref(k->inquiries);
    json_decref((json_t *)c->node_defaults);
    close(c->change_fd);
    free(k);
}

static json_t *new_node_defaults(const struct kube_config *config)
{
    return json_pack("{ss ss ss* ss sb s{sb} s{ss}}", "gcs", config->buckets ? "shared" : "stage",
                     "folder", POD_FOLDER "/node", "cache", config->cache ? POD_CACHE : NULL,
                     "buckets", POD_BUCKETS, "limits", false, "sandbox", "enabled", false,
                     "containers", "engine", POD_ENGINE);
}

static struct cluster *kubernetes_open(const struct cluster_setup *setup, struct err *err)
{
    struct kube_config config;
    if (!kube_config_read(setup->section, &config, err))
        return NULL;
    struct kubernetes *k = NEW(struct kubernetes);
    *k = (struct kubernetes){{kubernetes_free, kubernetes_survey, kubernetes_check,
                              kubernetes_place, kubernetes_look, kubernetes_end,
                              .change_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), .confines = true,
                              .node_defaults = new_node_defaults(&config)},
                             setup,
                             config,
                             .inquiries = json_object()};
    k->api = kube_api_new(&k->config.source, config.namespace);
    return &k->cluster;
}

const struct cluster_kind kubernetes_cluster = {"kubernetes", kubernetes_open, kubernetes_diagnose};
