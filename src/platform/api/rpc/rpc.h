/* rpc.h: one call of a method that Google's descriptors describe, and how we declare one.
 *
 * A handler sees messages in canonical form (schema/schema.h), whether the call came over REST or
 * gRPC, in v1 or v1beta1. The tables that route calls also write docs/compatibility.md. */
#pragma once
#include "platform/api/call.h"
#include "platform/schema/rules.h"

#define RPC_MAX_REQUEST_BYTES (2 * MIB)

#define VERTEX "google.cloud.aiplatform.v1."

struct rpc {
    struct call *call;
    const struct rpc_method *method;
    const struct kind *kind; /* that of its service; may be NULL */
    struct method_facts facts;
    enum api_version version;

    json_t *request;
    json_t *resource; /* the request's member of the kind's type, which is taken out of it */

    int64_t start_us;
    int64_t hold_until_us; /* see rpc_hold */
};

struct rpc_method {
    const char *name; /* as in method_facts */
    const char *permission;
    /* Checks the permission, and returns a new response, or NULL. */
    json_t *(*handle)(struct rpc *rpc, struct err *err);
    /* For the request, less its resource. It may name fields that this method's request lacks. */
    const struct field_rule *rules;
    const char *note; /* for the documentation; may be NULL */
    /* Rewrites a REST body that has members from before our descriptors; may be NULL. */
    void (*modernise)(json_t *body);
    /* Fills in required fields that Google's own clients leave out; may be NULL. */
    void (*add_defaults)(json_t *request);
};

struct rpc_service {
    const char *title;
    const struct rpc_method *methods; /* ends in one without a name */
    const struct kind *kind;          /* may be NULL */
    const struct kind *part; /* a message with rules of its own, to document; may be NULL */
};

extern const struct rpc_service custom_job_service, dataset_service, endpoint_service,
    operation_service, location_service, logging_service, project_service;
extern const struct rpc_service prediction_service, model_service;
extern const struct rpc_service batch_job_service, persistent_resource_service;
extern const struct rpc_service training_pipeline_service, pipeline_job_service;
extern const struct rpc_service metadata_store_service, metadata_schema_service, artifact_service,
    context_service, execution_service;
extern const struct rpc_service tuning_job_service, study_service, trial_service;
extern const struct rpc_service evaluation_service, slice_service;
extern const struct rpc_service *const rpc_services[]; /* ends in NULL */

/* Fills in the method, its facts and its kind. Fails with UNIMPLEMENTED. */
MUST_USE bool rpc_choose(struct rpc *rpc, const struct rpc_service *const *services,
                         const struct method *method, struct err *err);

/* Checks `request`, which it takes, against the method's rules. Then the handler may be called. */
MUST_USE bool rpc_accept(struct rpc *rpc, json_t *request, struct err *err);
void rpc_fini(struct rpc *rpc);

/* Asks, from a handler that changes nothing, for its answer to be dropped and for it to be called
 * again shortly. The answer is sent after all at that time, or if the caller cannot wait. */
static inline void rpc_hold(struct rpc *rpc, int64_t until_us)
{
    rpc->hold_until_us = until_us;
}

/* A member of the request, or "". */
static inline const char *rpc_string(const struct rpc *rpc, const char *key)
{
    return json_get_string(rpc->request, key);
}

/* The field of the request that holds the resource. NULL if there is none. */
const char *rpc_resource_field(const struct rpc *rpc);
