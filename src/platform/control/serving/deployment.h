/* deployment.h: the wish that an endpoint should serve a version of a model.
 *
 *     deploying --(its first replicas are ready)--> serving --(undeployed)--> draining --> gone
 *         `------------------(it cannot load, or was cancelled)------------------^
 *
 * The API and rollouts store wishes here, and the fleet (fleet.h) makes them true.
 *
 * Invariants:
 *  1. An Endpoint's "deployedModels" are those that are serving, and its "trafficSplit" names no
 *     other. So the split that comes with a deployment takes effect only once that can answer.
 *  2. Whatever changes an endpoint or one of its deployments marks the endpoint as touched.
 *  3. Of the splits that come with deployments, the one that was asked for last holds in the end,
 *     whichever is ready first.
 *  4. When the operation of an undeploy or of a failed deploy has ended, nothing of it is left.
 *
 * Threads: any, inside a transaction. Call control_wake or control_sync after the commit. */
#pragma once
#include "platform/control/workload.h"

enum deployment_phase { DEPLOYMENT_DEPLOYING, DEPLOYMENT_SERVING, DEPLOYMENT_DRAINING };

struct deployment {
    char endpoint[256];
    char id[24];
    char version[320]; /* of the model, as registry_find takes it */
    enum deployment_phase phase;
    int wish_count; /* goes up with each deploy, change and undeploy */
    /* Is new with each change that needs new replicas, which then replace the old one by one. It
     * goes back to what it was if the change fails. */
    int generation;
    bool is_changing;    /* an operation waits for the fleet to match the last change */
    bool awaits_check;   /* of its version's files (file_check.h), and so may have no replica yet */
    char fallback[24];   /* as in router_model; or "" */
    char operation[320]; /* of the wish that has yet to come true; or "" */

    /* Who deployed it, and what its replicas act as, as in a workload. */
    struct project project;
    char submitter[256];
    int64_t identity;
    bool is_trusted;

    json_t *deployed_model; /* the DeployedModel, in canonical form */
    json_t *machine_spec;   /* in that; may be NULL */
    char machine_type[64];
    unsigned min_replicas, max_replicas;
    unsigned required_replicas; /* that must be ready for a wish to have come true; may be 0 */
    unsigned initial_replicas;  /* that start when there are none; from 1 */
    unsigned cpu_percent;       /* the autoscaler's target */
    unsigned requests_a_minute; /* another, for each replica; or 0 */
    double idle_seconds;        /* before the last replica goes, when the minimum is 0 */
    double awake_seconds;       /* for which it then stays at least, once it has been woken */
    json_t *options;            /* our own additions (serving_options.h); never NULL */
};

void deployment_fini(struct deployment *d);

/* Fails with NOT_FOUND. Finish it in either case. */
MUST_USE bool deployment_find(struct txn *t, const char *endpoint, const char *id,
                              struct deployment *d, struct err *err);
json_t *deployment_ids(struct txn *t, const char *endpoint); /* a new array, in every phase */
const char *deployment_phase_name(enum deployment_phase phase);
/* A new copy of what environment_compare found when it was deployed; or NULL. */
json_t *deployment_differences(struct txn *t, const struct deployment *d);

/* Each of these wishes ends `operation`, which may be "", when it has come true. */

struct deploy_wish {
    const char *endpoint;
    json_t *deployed_model;      /* it is given its "id" and what else the server fills in */
    const json_t *traffic_split; /* with "0" for the new one; NULL or {} leaves the split alone */
    const json_t *options;       /* may be NULL */
    const char *operation;
};

MUST_USE bool deployment_add(const struct yard *yard, struct txn *t, const struct submitter *by,
                             const struct deploy_wish *wish, struct err *err);
/* `deployed_model` is the whole of the changed one. It ends an unfinished change as ABORTED. */
MUST_USE bool deployment_change(const struct yard *yard, struct txn *t, const struct submitter *by,
                                const struct deploy_wish *wish, struct err *err);
/* One that is still deploying is given up, and its own operation is CANCELLED. */
MUST_USE bool deployment_remove(struct txn *t, const char *endpoint, const char *id,
                                const json_t *traffic_split, const char *operation,
                                struct err *err);

/* These hold as soon as the fleet has seen them. */

/* Changes the options that `changes` names; a null takes one back to its default. */
MUST_USE bool deployment_set_options(struct txn *t, const char *endpoint, const char *id,
                                     const json_t *changes, struct err *err);
MUST_USE bool deployment_set_fallback(struct txn *t, const char *endpoint, const char *id,
                                      const char *fallback, struct err *err);
MUST_USE bool endpoint_set_traffic(struct txn *t, const char *endpoint, const json_t *traffic_split,
                                   struct err *err);

void endpoint_touch(struct txn *t, const char *endpoint);
void endpoints_touch_project(struct txn *t, int64_t project); /* those with a deployment */
/* For one that is about to be deleted. Fails with FAILED_PRECONDITION if it has a deployment. */
MUST_USE bool endpoint_forget(struct txn *t, const char *endpoint, struct err *err);

/* The names of the endpoints that were touched or deleted after `*revision`, as a new array, and
 * moves it on. From 0 it gives all that exist. */
json_t *endpoints_touched(struct txn *t, int64_t *revision);

/* The fleet's reports. `packages` are those of a replica, and may be NULL. The first two do nothing
 * if there has been another wish since `d` was read, and otherwise bring `d` up to date. */

/* It was deploying, or changing, and now is as wished. */
MUST_USE bool deployment_report_ready(const struct yard *yard, struct txn *t, struct deployment *d,
                                      const json_t *packages, struct err *err);
/* One that was deploying goes on to drain; one that was changing is as before the change. */
MUST_USE bool deployment_report_failure(const struct yard *yard, struct txn *t,
                                        struct deployment *d, const struct err *reason,
                                        const json_t *packages, struct err *err);
void deployment_report_checked(struct txn *t, const struct deployment *d); /* its files are whole */
/* It was draining, and has no replica left. */
MUST_USE bool deployment_report_gone(struct txn *t, struct deployment *d, struct err *err);
MUST_USE bool deployment_report_available(struct txn *t, struct deployment *d, unsigned ready_count,
                                          struct err *err);
bool deployment_is_cancelled(struct txn *t, const struct deployment *d); /* its operation */
