/* tracked.h: experiments, runs and logged models as MLflow has them: a row with keyed values.
 *
 * An experiment or a run is a context of the metadata store. That holds the truth of its name,
 * state, parameters and metrics, and the row indexes them (mirror.h). What only MLflow has, such as
 * ids, tags and the lifecycle stage, lies in the row alone. So does all of a logged model.
 *
 * Times are milliseconds since 1970. Threads: any, inside a transaction. */
#pragma once
#include "base/arena.h"
#include "base/json_real.h"
#include "platform/db/projects.h"

#define DEFAULT_EXPERIMENT_UID "0"
#define PROXIED_ARTIFACTS "mlflow-artifacts:/"
#define RUN_NAME_TAG "mlflow.runName" /* is not stored, as it is the run's name */
#define JOB_TAG "trainyard.job"
#define SOURCE_TAG "trainyard.source" /* "vertex" or "pipeline"; MLflow's own runs lack it */
#define NO_TIME INT64_MIN

/* These three are stored as their numbers. */
enum tracked_kind { TRACKED_EXPERIMENT, TRACKED_RUN, TRACKED_MODEL };
enum tracked_stage { TRACKED_ACTIVE, TRACKED_DELETED, TRACKED_DELETED_WITH_EXPERIMENT };
enum value_kind { VALUE_METRIC, VALUE_PARAM, VALUE_TAG };

struct tracker {
    struct txn *txn;
    int64_t project;     /* its number */
    struct arena *arena; /* holds the texts of what is read */
};

/* A text that does not apply is NULL or empty. */
struct tracked {
    int64_t id;
    enum tracked_kind kind;
    enum tracked_stage stage;
    const char *uid; /* the id that clients see */
    const char *name, *artifact_uri;
    const char *context; /* the default experiment has none until its first run */
    int64_t start_ms, end_ms, update_ms;

    int64_t experiment; /* these three are for a run or a model */
    const char *experiment_uid, *status;
    const char *user, *job;              /* of a run; the job is the one that last opened it */
    const char *model_type, *source_run; /* of a model */
};

struct measurement {
    const char *key;
    double value;
    int64_t step, time_ms;
};

int64_t tracked_now_ms(void);
const char *tracked_noun(enum tracked_kind kind);

/* Fails with NOT_FOUND. The second also refuses a deleted one, with FAILED_PRECONDITION. */
MUST_USE bool tracked_get(const struct tracker *k, enum tracked_kind kind, const char *uid,
                          struct tracked *out, struct err *err);
MUST_USE bool tracked_get_active(const struct tracker *k, enum tracked_kind kind, const char *uid,
                                 struct tracked *out, struct err *err);
/* These say whether there is one. */
bool tracked_load(const struct tracker *k, int64_t id, struct tracked *out);
bool tracked_find_context(const struct tracker *k, const char *context, struct tracked *out);
bool tracked_find_experiment(const struct tracker *k, const char *name, struct tracked *out);

/* Makes a run or a model one of the experiment's. A new one also gets a uid, a place for its
 * artifacts, and a name if it has none. */
void tracked_place(const struct tracker *k, struct tracked *item, const struct tracked *experiment);

/* Adds it if its id is 0, and then gives it what it lacks of a uid and a place for artifacts. */
void tracked_save(const struct tracker *k, struct tracked *item);

/* An experiment takes its runs and models along, and brings back only those that it took. */
void tracked_set_stage(const struct tracker *k, struct tracked *item, enum tracked_stage stage);

void tracked_put_text(struct txn *t, int64_t id, enum value_kind kind, const char *key,
                      struct slice text);
const char *tracked_get_text(const struct tracker *k, int64_t id, enum value_kind kind,
                             const char *key); /* or NULL */
/* A parameter never changes. Fails with INVALID_ARGUMENT if it has another value. */
MUST_USE bool tracked_put_param(const struct tracker *k, const struct tracked *item,
                                const char *key, const char *value, struct err *err);
bool tracked_remove(struct txn *t, int64_t id, enum value_kind kind, const char *key);

void tracked_put_metric(struct txn *t, int64_t id, const struct measurement *m);
void tracked_get_metric(struct txn *t, int64_t id, struct measurement *m); /* by its key, if any */

/* Rows by kind and key. They start with the kind, the key and the text. */
struct cursor tracked_values(struct txn *t, int64_t id);
struct measurement tracked_read_metric(struct cursor *values);

/* A double is stored as an integer that sorts as it does, and a NaN as NULL. */
struct sql_value tracked_number(double value);
double tracked_read_number(struct cursor *c, int column);

/* Any value as a new string. A number is exact, and as Python writes it but for a ".0". */
json_t *param_to_text(const json_t *value);
