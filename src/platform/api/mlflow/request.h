/* request.h: how a route of MLflow's API is declared, and what the routes share. */
#pragma once
#include "platform/api/call.h"
#include "platform/api/mlflow/message.h"
#include "platform/control/tracking/search.h"

#define MAX_VALUE_CHARACTERS 65536 /* of a parameter or a tag */
#define MAX_LISTED 10000           /* for a list on which MLflow puts no limit */

#define MAY_CREATE "aiplatform.contexts.create"
#define MAY_DELETE "aiplatform.contexts.delete"
#define MAY_GET "aiplatform.contexts.get"
#define MAY_LIST "aiplatform.contexts.list"
#define MAY_UPDATE "aiplatform.contexts.update"

struct mlflow_request {
    struct call *call;
    const char *project;  /* as the caller named it */
    const char *path;     /* below api/2.0/ */
    const char *parts[2]; /* what the pattern's stars matched, unescaped */
    const struct mlflow_route *route;

    json_t *message; /* has passed message_check */
    struct tracker tracker;
    struct buf answer; /* the members of a JSON object, after its opening brace */
};

/* The transaction that a route runs in. */
enum route_mode {
    ROUTE_READS,
    ROUTE_CHANGES,
    ROUTE_LOGS,       /* a change too frequent for the audit log */
    ROUTE_USES_FILES, /* none */
};

struct mlflow_route {
    const char *method;
    const char *pattern; /* below api/2.0/; a star matches up to a slash, and two all the rest */
    const char *permission;
    enum route_mode mode;
    const struct wire_field *fields;
    bool (*handle)(struct mlflow_request *r, struct err *err);
    /* Instead of the last three, for bytes that stream. It takes over the exchange. */
    void (*serve)(struct mlflow_request *r);
};

/* Each ends in a route without a method. */
extern const struct mlflow_route mlflow_experiment_routes[], mlflow_run_routes[],
    mlflow_logging_routes[], mlflow_model_routes[], mlflow_artifact_routes[];

extern const struct wire_field pair_fields[]; /* of a parameter or a tag */
extern const char *const view_types[];

#define RUN_ID_FIELDS                                                                              \
    {"run_id", WIRE_TEXT},                                                                         \
    {                                                                                              \
        "run_uuid", WIRE_TEXT                                                                      \
    }
#define PAGE_FIELDS                                                                                \
    {"max_results", WIRE_INTEGER},                                                                 \
    {                                                                                              \
        "page_token", WIRE_TEXT                                                                    \
    }
#define PAIRS_FIELD(name, most)                                                                    \
    {                                                                                              \
        name, WIRE_MESSAGE, .most_items = (most), .fields = pair_fields                            \
    }

const char *request_text(const struct mlflow_request *r, const char *name); /* "" if it is absent */
json_t *request_member(const struct mlflow_request *r, const char *name);   /* or NULL */
const char *request_region(const struct mlflow_request *r); /* for a new experiment */

/* The one that "run_id" or "experiment_id" names. For a change it must be active. */
MUST_USE bool request_run(struct mlflow_request *r, struct tracked *run, struct err *err);
MUST_USE bool request_experiment(struct mlflow_request *r, struct tracked *experiment,
                                 struct err *err);
/* The same, and also for a change to one that has been deleted. */
MUST_USE bool request_any(struct mlflow_request *r, enum tracked_kind kind, struct tracked *item,
                          struct err *err);

/* The last value that a list of pairs gives the key, or NULL. */
const char *pairs_find(const json_t *pairs, const char *key);
/* Leaves out the tag that is a run's name. */
void request_put_tags(struct mlflow_request *r, const struct tracked *item, const json_t *pairs);
MUST_USE bool request_delete_tag(struct mlflow_request *r, const struct tracked *item,
                                 const char *key, struct err *err);

/* These add to the answer, and release `value`. A list is written as it is read, as a tree of it
 * would take ten times the memory. It takes nothing more once it is full. */
void answer_add(struct mlflow_request *r, const char *name, json_t *value);
void answer_begin_list(struct mlflow_request *r, const char *name);
void answer_add_item(struct mlflow_request *r, json_t *value);
bool answer_is_full(const struct mlflow_request *r);
void answer_end_list(struct mlflow_request *r, int64_t next_offset); /* 0 on the last page */

MUST_USE bool request_page(const struct mlflow_request *r, int64_t usual, int64_t most,
                           int64_t *offset, int64_t *size, struct err *err);

/* Reads "filter", "experiment_ids" and the view type. The search lasts as long as the request. */
MUST_USE struct search *request_search(struct mlflow_request *r, enum tracked_kind kind,
                                       const char *view_field, struct err *err);
MUST_USE bool request_order(struct mlflow_request *r, struct search *search, struct err *err);
/* Answers with a page of what it finds, as the list `name`. */
MUST_USE bool answer_search(struct mlflow_request *r, struct search *search, const char *name,
                            struct err *err);

/* Sends the answer if `ok`, and otherwise the error as MLflow words it. Gives up the exchange. */
void mlflow_respond(struct mlflow_request *r, bool ok, struct err *err);
