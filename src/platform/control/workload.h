/* workload.h: the wish that a gang should run, on behalf of a resource such as a CustomJob.
 *
 *        ,--------(evicted)---------.
 *        v                          |
 *     waiting --(there is room)--> active --(its last attempt has ended)--> ended
 *        `-------------------------(cancelled)------------------------------^
 *
 * The queue, attempts, restarts and logs are the same for every kind of owner. A kind says only
 * what the replicas run, and how progress shows in its resource. A workload is a job, which ends by
 * itself, or a service, which runs until it is cancelled.
 *
 * Invariants:
 *  1. An active workload holds its share of the machine, also between attempts.
 *  2. Once a workload has ended, its processes are gone and its log is whole.
 *  3. Only the control loop changes an active workload, but for `is_cancelled` and `eviction`.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/roster.h"
#include "platform/control/yard.h"
#include "platform/db/logs.h"

#define SERVICE_TASK "service"
#define SERVICE_LOG_LINES 10000

enum workload_phase { WORKLOAD_WAITING, WORKLOAD_ACTIVE, WORKLOAD_ENDED };

/* After which failures the gang starts again. */
enum restart_rule { RESTART_NEVER, RESTART_IF_INTERRUPTED, RESTART_ON_FAILURE };

struct workload {
    int64_t id;
    const struct workload_kind *kind;
    char owner[256]; /* the resource's name */
    char job_id[64]; /* the last part of that */
    char submitter[256];
    char parent[256]; /* until it is queued: the job whose own code asks for it, or "" */
    struct project project;
    int64_t identity;
    bool is_trusted;           /* it may run without a sandbox */
    struct machine_size asked; /* by all its replicas together */
    int64_t timeout_us;        /* 0 for none */
    enum restart_rule restarts;
    bool is_anonymous;         /* it never calls the server, so it gets no credential */
    char log[320];             /* the job_id of its lines: its own, unless it shares a log */
    char accelerator[64];      /* Google's name for the one kind that it is given, or "" */
    int64_t accelerator_count; /* for all its replicas together */
    char pool[256];            /* the name of the reservation that it runs in, or "" */
    int priority;              /* the higher starts first; 0 is usual */
    bool is_spot;              /* it borrows room, and is evicted when that is needed */

    enum workload_phase phase;
    bool is_cancelled;
    bool is_muted;                        /* what it prints is no longer kept */
    int64_t deadline_us, restart_time_us; /* each 0 if it has none */
    int64_t phase_time_us;                /* when it began to wait, or to be active */
    int64_t time_used_us;                 /* of its timeout, before that */
    int attempt_count;
    int eviction_count; /* of those attempts, the ones that an eviction ended */
    char eviction[256]; /* why it must go back to the queue, or "" */
};

enum stage { STAGE_QUEUED, STAGE_STARTING, STAGE_RUNNING, STAGE_CANCELLING, STAGE_ENDED };

struct progress {
    enum stage stage;
    enum err_code code; /* of an end that is not a success; otherwise 0 */
    const char *message;
    int64_t start_time_us; /* when a gang has come up; otherwise 0 */
};

/* What one attempt adds to a plan. */
struct placement {
    int attempt;
    int first_port;           /* for struct gang_ports (executor/late.h); 0 on a cluster */
    json_t *client_variables; /* which let a job call the server; may be NULL */
};

struct workload_kind {
    const char *name;       /* as it is stored */
    const char *permission; /* that its submitter must still hold whenever it starts */

    /* Gives each replica its name, image and the size that it asks for, and remarks on what it
     * changes. The plans point into `owner`. */
    void (*outline)(const struct yard *yard, const json_t *owner, struct roster *roster);
    /* Adds the rest, and makes what the replicas expect to find. Runs outside any transaction. */
    bool (*complete)(const struct yard *yard, const struct workload *w, const json_t *owner,
                     const struct placement *placement, struct roster *roster, struct err *err);
    /* Shows the progress in `owner`, which the caller then stores. May be NULL. */
    void (*show)(json_t *owner, const struct progress *progress);

    bool is_service;  /* it waits for room among services alone, and its log keeps only its end */
    bool has_helpers; /* the other replicas only serve the primary, and are stopped when it ends */

    /* Whether it takes a line of the log as a report, which is then not stored. May be NULL. */
    bool (*hear)(struct txn *t, const struct workload *w, const char *replica, struct slice line);
    /* Lets go of what the workload needed while it had not ended. May be NULL. */
    void (*release)(struct txn *t, const struct workload *w);
    bool may_finish; /* though it is a service, an exit with 0 is a success */
};

struct submitter {
    const struct project *project;
    const struct access *access;
    const struct caller *caller;
};

/* Queues a workload of which `kind`, `owner`, `timeout_us` and `restarts` are set, and fills in the
 * rest. Refuses one that the submitter may not run, or that could never run here. */
MUST_USE bool workload_submit(const struct yard *yard, struct txn *t, const struct submitter *by,
                              const char *service_account, const struct roster *roster,
                              struct workload *w, struct err *err);

/* The same for a reconciler, which acts for someone who has left. It sets `project`, `submitter`,
 * `identity` and `is_trusted` too, from what workload_authorise gave when the wish was made. */
MUST_USE bool workload_enqueue(const struct yard *yard, struct txn *t, const struct roster *roster,
                               struct workload *w, struct err *err);
/* That one's refusal of what could never run here, with nothing stored. */
MUST_USE bool workload_check_fit(const struct yard *yard, struct txn *t,
                                 const struct roster *roster, struct workload *w, struct err *err);
/* Sets those four and `parent`. Refuses a submitter who may not run a workload. */
MUST_USE bool workload_authorise(const struct yard *yard, struct txn *t, const struct submitter *by,
                                 const char *service_account, struct workload *w, struct err *err);

/* A credential for one attempt, or "" for an anonymous one. Fails with PERMISSION_DENIED if the
 * submitter could no longer submit the workload. */
MUST_USE bool workload_issue_token(const struct yard *yard, struct txn *t, const struct workload *w,
                                   struct token *token, struct err *err);

/* Whether there is one. `kinds` ends in NULL, and one of another kind counts as absent. */
bool workload_find(struct txn *t, const struct workload_kind *const *kinds, int64_t id,
                   struct workload *w);
int64_t workload_id_of_job(struct txn *t, const char *job_id); /* or 0 */
void workload_save(struct txn *t, const struct workload *w);

enum workload_phase workload_phase_named(const char *word); /* as it is stored */
void workload_mute(struct txn *t, int64_t id);
/* For one that runs only our own code, to submit work and wait for it. Once active it holds no
 * room, and so lends none: that work queues as if the workload's own submitter had asked for it. */
void workload_only_waits(struct txn *t, int64_t id);

/* Appends the last lines of one of its replicas, each after a newline. A long one is cut short. */
void workload_add_tail(struct txn *t, const struct workload *w, const char *replica,
                       struct buf *out);

struct workload_title {
    char text[80];
};

struct workload_title workload_title(const struct workload *w); /* "job", or "replica ID" */

/* Adds a line of the server's own to the log. */
PRINTF_LIKE(4)
void workload_say(struct txn *t, const struct workload *w, enum severity severity,
                  const char *format, ...);

MUST_USE bool workload_show(struct txn *t, const struct workload *w, enum stage stage,
                            struct err *err);
MUST_USE bool workload_show_running(struct txn *t, const struct workload *w, int64_t start_time_us,
                                    struct err *err);
/* For one with no attempt under way. `code` is 0 for a success. The first line of `message` is
 * logged. */
MUST_USE bool workload_end(struct txn *t, struct workload *w, enum err_code code,
                           const char *message, struct err *err);
MUST_USE bool workload_end_cancelled(struct txn *t, struct workload *w, struct err *err);
/* Ends one that waits, and has the control loop stop one that is active. May be repeated. */
MUST_USE bool workload_cancel(struct txn *t, struct workload *w, struct err *err);

/* Has the control loop stop one that is active, with SIGTERM and the grace period, and put it back
 * in the queue. That counts as no restart. `reason` is a clause for its log, such as "its room is
 * needed". It does nothing to one that is not active, or is on its way out already. */
void workload_evict(struct txn *t, struct workload *w, const char *reason);
/* For one that has been evicted, and has no attempt under way. */
MUST_USE bool workload_requeue(struct txn *t, struct workload *w, struct err *err);
