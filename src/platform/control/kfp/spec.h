/* spec.h: a compiled KFP v2 pipeline (the IR, schema 2.0.0 or 2.1.0), read and checked.
 *
 * A component is a step, which has an executor, or a DAG of tasks. A task runs a component once, or
 * once for each item of a loop. Conditions, loops and exit handlers all compile to DAGs.
 *
 * Invariants:
 *  1. Every name resolves: components, executors, upstream tasks, their outputs, and inputs.
 *  2. No task waits for itself, and no component holds itself.
 *
 * Threads: any. A spec never changes once it is parsed. */
#pragma once
#include "base/json.h"
#include "base/strset.h"
#include "base/text.h"

#define KFP_MAX_NAME_BYTES 256 /* of a task */
#define KFP_MAX_DEPTH 32       /* of DAGs within DAGs */
#define KFP_MAX_ITEMS 10000    /* of one loop */
#define KFP_MAX_TASKS 50000    /* of one run, counting each iteration and each task in it */
#define KFP_MAX_RETRIES 1000

enum kfp_channel { KFP_PARAMETERS, KFP_ARTIFACTS, KFP_CHANNELS };

static inline const char *kfp_channel_key(enum kfp_channel channel)
{
    return channel == KFP_PARAMETERS ? "parameters" : "artifacts";
}

/* Where a task's input, or a DAG's output, comes from. */
struct kfp_wire {
    const char *name;
    enum kfp_channel channel;
    enum { KFP_FROM_CONSTANT, KFP_FROM_DAG, KFP_FROM_TASK, KFP_FROM_STATUS } source;
    json_t *constant;
    const char *producer; /* the task that has the output or the status */
    const char *key;      /* the name of that output, or of the DAG's input */
    const char *selector; /* an expression to apply; may be NULL */
    /* It is named for a loop's item or a field of one. The compiler often wires those to sources
     * that do not exist, as when a string quotes one, so they are also found by their names. */
    bool is_item;
    struct kfp_wire *next;
};

struct kfp_loop {
    const char *item; /* the input that each iteration gets; NULL if the task is no loop */
    enum kfp_channel channel;
    json_t *constants; /* the items, or NULL if they are those of */
    const char *input; /* this input of the task */
    uint64_t parallelism;
};

struct kfp_retries {
    bool is_given;
    uint64_t count;
    double first_seconds, factor, longest_seconds;
};

struct kfp_link {
    struct kfp_plan *task;
    struct kfp_link *next;
};

/* What the spec says of a task. */
struct kfp_plan {
    const char *name, *title;
    const struct kfp_component *dag; /* that it lies in */
    struct kfp_component *component;
    const json_t *given[KFP_CHANNELS]; /* the keys are the names of its inputs */
    struct kfp_wire *inputs;
    const json_t *after; /* dependentTasks */
    struct kfp_link *upstream, *downstream;
    size_t upstream_count;

    const char *condition; /* may be NULL */
    bool ignores_failure;  /* of its upstream tasks, as an exit handler does */
    struct kfp_loop loop;
    struct kfp_retries retries;
    bool uses_cache;
    const char *cache_key;
};

struct kfp_component {
    const char *name; /* "" for the root */
    const json_t *definition;
    const json_t *inputs[KFP_CHANNELS], *outputs[KFP_CHANNELS]; /* definitions, by name */
    const json_t *executor;                                     /* NULL for a DAG */

    struct strset task_names;
    struct kfp_plan *tasks;   /* by the numbers of their names */
    struct kfp_plan **order;  /* each comes after those that it waits for */
    struct kfp_wire *results; /* several for one output are the branches of a OneOf */

    size_t depth, size; /* of the DAGs and the tasks that it comes to, as far as can be told */
};

struct kfp_spec {
    struct kfp_plan root; /* the run, as a task */
    struct strset component_names;
    struct kfp_component *components; /* by the numbers of their names */

    struct arena arena;
    json_t *held; /* an array of all that the rest points into */
};

/* Keeps a reference to `json`. Fails with INVALID_ARGUMENT or UNIMPLEMENTED, naming the task. */
MUST_USE struct kfp_spec *kfp_spec_parse(const json_t *json, struct err *err);
void kfp_spec_free(struct kfp_spec *spec); /* accepts NULL */

/* These give NULL if there is none. */
struct kfp_component *kfp_spec_component(const struct kfp_spec *spec, const char *name);
struct kfp_plan *kfp_component_task(const struct kfp_component *dag, const char *name);

/* Puts the task's name, and its DAG's, in front of the message. Returns false. */
bool kfp_plan_blame(const struct kfp_plan *task, struct err *err);

/* Fails with INVALID_ARGUMENT, saying that there is no such `what`, and giving the nearest key. */
MUST_USE bool kfp_check_known(const json_t *object, const char *key, const char *what,
                              struct err *err);

static inline struct shown kfp_shown(const char *name)
{
    return text_shown(slice_of(name));
}

/* The stages of kfp_spec_parse, for the rest of this folder. */

json_t *kfp_spec_hold(struct kfp_spec *spec, json_t *value); /* takes it, and lends it back */
bool kfp_is_item_name(const char *input);                    /* see kfp_wire */
MUST_USE bool kfp_plan_read(struct kfp_spec *spec, const json_t *json, struct kfp_plan *task,
                            struct err *err);
MUST_USE bool kfp_results_read(struct kfp_spec *spec, const json_t *json, struct kfp_component *dag,
                               struct err *err);
MUST_USE bool kfp_spec_link(struct kfp_spec *spec, struct err *err);
