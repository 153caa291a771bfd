/* runtime.h: checks a replica's plan, and chooses what on this machine will run it. */
#pragma once
#include "platform/executor/host.h"
#include "platform/executor/images.h"
#include "platform/executor/interpreter.h"

enum runtime_kind { RUNS_BUILT_IN, RUNS_MAPPED, RUNS_ON_HOST, RUNS_IN_CONTAINER };

struct runtime {
    enum runtime_kind kind;
    struct image_entry image;   /* if it is mapped */
    struct reference reference; /* if it runs in a container */
    struct interpreter python;  /* all NULL if there is none */
    struct words sites;         /* the interpreter's own packages that the job gets */
    bool is_our_server;         /* it answers HTTP, and has no command of its own */
    const char *model_server;   /* the framework, if that is the Python server; or NULL */
};

const json_t *probe_command(const json_t *probe); /* of one of Vertex's messages; accepts NULL */

/* Safe from any thread. */
MUST_USE bool runtime_choose(struct arena *arena, const struct host *host,
                             const struct replica_plan *replica, struct runtime *runtime,
                             struct err *err);
/* The part of that which needs no look at the machine: the checks, and the kind. */
MUST_USE bool runtime_foresee(struct arena *arena, const struct local_settings *settings,
                              const struct replica_plan *replica, struct runtime *runtime,
                              struct err *err);
