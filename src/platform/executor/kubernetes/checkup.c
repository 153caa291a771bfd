/* What `trainyard doctor` says of Kubernetes. */
#include <poll.h>

#include "base/clock.h"
#include "base/entropy.h"
#include "base/file.h"
#include "base/stop.h"
#include "base/timestamp.h"
#include "platform/executor/kubernetes/inquiry.h"
#include "platform/executor/kubernetes/kubernetes.h"
#include "platform/executor/local.h"

#define REVIEWS_PATH "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
#define POLICY_PATH "/apis/networking.k8s.io/v1/namespaces/%N/networkpolicies/trainyard-pods"
#define POD_SECONDS 90
#define PAUSE_MS 300
#define REPORT_LINES 2000

/* deploy/kubernetes/jobs.yaml grants these. */
static const struct right {
    const char *verb, *group, *resource, *subresource;
} rights[] = {
    {"create", "batch", "jobs"}, {"list", "batch", "jobs"},
    {"watch", "batch", "jobs"},  {"deletecollection", "batch", "jobs"},
    {"list", "", "pods"},        {"watch", "", "pods"},
    {"get", "", "pods", "log"},  {"list", "", "events"},
    {"create", "", "secrets"},   {"delete", "", "secrets"},
};

static bool check_access(struct kubernetes *k, json_t *findings)
{
    struct err err;
    struct kube_request request = {"GET", "/version"};
    bool ok = kube_api_send(k->api, &request, &err);
    json_t *version = ok ? json_loadb(request.answer.data, request.answer.size, 0, NULL) : NULL;
    findings_add(findings, "Kubernetes", ok ? "ok" : "failed",
                 ok ? path_format("%s at %s, in the namespace %s",
                                  json_get_string(version, "gitVersion"), kube_api_server(k->api),
                                  kube_api_namespace(k->api))
                          .text
                    : err.message);
    json_decref(version);
    return ok;
}

static bool ask_right(struct kubernetes *k, const struct right *r, bool *has, struct err *err)
{
    json_t *review =
        json_pack("{ss ss s{s{ss ss ss ss ss*}}}", "apiVersion", "authorization.k8s.io/v1", "kind",
                  "SelfSubjectAccessReview", "spec", "resourceAttributes", "namespace",
                  kube_api_namespace(k->api), "verb", r->verb, "group", r->group, "resource",
                  r->resource, "subresource", r->subresource);
    json_t *answer =
        kube_api_json(k->api, &(struct kube_request){"POST", REVIEWS_PATH, review}, err);
    bool ok = answer;
    *has = json_is_true(kube_get(answer, "status.allowed"));
    json_decref(answer);
    json_decref(review);
    return ok;
}

static bool check_rights(struct kubernetes *k, json_t *findings)
{
    struct err lack = {0};
    for (const struct right *r = rights; r < rights + COUNT_OF(rights); r++) {
        struct err err;
        bool has;
        if (!ask_right(k, r, &has, &err)) {
            findings_add(findings, "rights", "failed", err.message);
            return false;
        }
        if (!has)
            err_append(&lack, "%s %s %s%s%s", *lack.message ? "," : "we may not", r->verb,
                       r->resource, r->subresource ? "/" : "",
                       r->subresource ? r->subresource : "");
    }
    bool ok = !*lack.message;
    err_append(&lack, ok ? "all that jobs need" : "; deploy/kubernetes/jobs.yaml has the Role");
    findings_add(findings, "rights", ok ? "ok" : "failed", lack.message);
    return ok;
}

static void check_policy(struct kubernetes *k, json_t *findings)
{
    struct err err;
    bool ok = kube_api_send(k->api, &(struct kube_request){"GET", POLICY_PATH}, &err);
    findings_add(findings, "network policy", ok ? "ok" : "warning",
                 ok ? "trainyard-pods is there; the cluster's network plugin must enforce it"
                    : "trainyard-pods cannot be found, so any pod may reach a user's own model "
                      "server with no token; deploy/kubernetes/jobs.yaml has it");
}

static json_t *list_of_gang(struct kubernetes *k, const char *path, const char *gang,
                            struct err *err)
{
    struct path query = path_format("%s?labelSelector=%s%%3D%s", path, GANG_LABEL,
                                    manifest_gang_name(k->setup->site_id, gang).text);
    return kube_api_list(k->api, &(struct kube_request){"GET", query.text}, err);
}

static bool take_report(struct kubernetes *k, const json_t *pod, json_t *findings, struct err *err)
{
    struct slice log;
    if (!inquiry_log(k->api, kube_text(pod, "metadata.name"), OUTPOST_CONTAINER, REPORT_LINES, &log,
                     err))
        return false;
    json_t *report = json_loadb(log.data, log.size, 0, NULL);
    for (size_t i = 0; i < json_array_size(report); i++) {
        const json_t *finding = json_array_get(report, i);
        const char *check = json_get_string(finding, "check"), *colon = strstr(check, ": ");
        findings_add(
            findings,
            path_format("%s%s", kube_text(pod, "spec.nodeName"), colon ? colon : check).text,
            json_get_string(finding, "verdict"), json_get_string(finding, "detail"));
    }
    bool ok = json_array_size(report) || err_set(err, ERR_DATA_LOSS, "its report cannot be read");
    json_decref(report);
    return ok;
}

static void explain(struct kubernetes *k, const struct sighting *s, struct lead lead,
                    struct err *err)
{
    json_t *news = lead.subject ? inquiry_follow(k->api, lead) : NULL;
    const char *clause = json_get_string(news, "clause");
    err_format(err, ERR_FAILED_PRECONDITION, "%s%s%s", s->reason, *clause ? ": " : "", clause);
    json_decref(news);
}

/* Says whether there is no more to wait for. Then `err` has a code if it has gone wrong. */
static bool look_at_pod(struct kubernetes *k, const char *gang, bool is_late, json_t *findings,
                        struct err *err)
{
    json_t *jobs = list_of_gang(k, JOBS_PATH, gang, err),
           *pods = jobs ? list_of_gang(k, PODS_PATH, gang, err) : NULL;
    const json_t *pod = json_array_get(kube_get(pods, "items"), 0);
    struct sighting s = {0};
    struct lead lead = outlook_of_gang(kube_get(jobs, "items"), kube_get(pods, "items"),
                                       (struct outlook_times){timestamp_now()}, &s);
    bool has_ended = strcmp(kube_text(pod, "status.phase"), "Succeeded") == 0;
    bool has_failed = pods && !has_ended && (is_late || (s.state > CLUSTER_PLACED && lead.subject));
    if (has_ended && take_report(k, pod, findings, err))
        err->code = 0;
    else if (has_failed)
        explain(k, &s, lead, err);
    bool is_over = !pods || has_ended || has_failed;
    json_decref(jobs);
    json_decref(pods);
    return is_over;
}

static void check_from_pod(struct kubernetes *k, const char *ticket, json_t *findings)
{
    struct path id = path_format("doctor-%.8s", entropy_text().text);
    struct cluster_order order = {id.text, "", .posts = &(struct post){0}, .post_count = 1,
                                  .ticket = ticket};
    struct blueprint b = {&k->config, k->setup->site_id, &order, .diagnoses = true};
    struct err err, ignored;
    double deadline = clock_seconds() + POD_SECONDS;
    if (kubernetes_create(k, &b, &err))
        while (!look_at_pod(k, id.text, clock_seconds() > deadline || stop_requested(), findings,
                            &err))
            poll(NULL, 0, PAUSE_MS);
    if (err.code)
        findings_add(findings, "a trial pod", "failed", err.message);
    k->cluster.end(&k->cluster, id.text, NULL, &ignored);
}

json_t *kubernetes_diagnose(struct cluster *c, const char *ticket)
{
    struct kubernetes *k = (struct kubernetes *)c;
    json_t *findings = json_array();
    if (check_access(k, findings) && check_rights(k, findings)) {
        check_policy(k, findings);
        check_from_pod(k, ticket, findings);
    }
    return findings;
}
