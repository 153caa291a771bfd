/* verb.h: what the verbs of `trainyard pipelines` share. */
#pragma once
#include "cli/command.h"
#include "cli/resource_client.h"

#define COUNT_NOT_GIVEN SIZE_MAX

/* Each verb's flags set some of these. */
struct pipeline_options {
    struct remote_options remote;
    const char *region, *filter, *schedule;
    size_t limit, tail;
    bool follow, timestamps;

    /* What to run. */
    const char *name, *id, *root, *service_account;
    json_t *labels, *artifacts;
    bool no_cache, fail_fast;

    /* When to run it. The sizes start as COUNT_NOT_GIVEN. */
    const char *cron, *start, *end;
    enum { LATE_NOT_GIVEN = -1, LATE_SKIPPED, LATE_QUEUED } late;
    size_t max_runs, max_active;
    bool catch_up;
};

#define PIPELINE_OPTION(field) offsetof(struct pipeline_options, field)
#define PIPELINE_SERVER_FLAGS                                                                      \
    {                                                                                              \
        "Server", remote_flags, PIPELINE_OPTION(remote)                                            \
    }

struct pipeline_call {
    struct remote *remote;
    const struct pipeline_options *options;
    const struct operands *operands;
    json_t *resource; /* that the first operand names; or NULL */
};

enum pipeline_subject { ON_NOTHING, ON_RUN, ON_SCHEDULE };

typedef bool pipeline_action(const struct pipeline_call *call, struct err *err);

/* Reads the command line, connects, finds what the first operand names, and acts. */
enum exit_status pipeline_verb_run(const struct command *command, enum pipeline_subject subject,
                                   pipeline_action *act, int argc, char **argv);

/* Sends `body`, which it takes and which may be NULL, to the resource's name plus `suffix`. Then it
 * reports that, in `words` like "Deleted the run". */
MUST_USE bool pipeline_verb_change(const struct pipeline_call *call, const char *method,
                                   const char *suffix, json_t *body, const char *words,
                                   struct err *err);

/* Lists a collection by the options and `filter`, with `print` unless --json is given. `mask` names
 * the fields that `print` needs, or is "" where the method takes no mask. */
struct pipeline_listing {
    const char *collection, *plural, *mask;
    void (*print)(const json_t *all);
};
MUST_USE bool pipeline_verb_list(const struct pipeline_call *call,
                                 const struct pipeline_listing *listing, const char *filter,
                                 struct err *err);

/* projects/P/locations/L, for what a verb creates. It is fit for a URL. */
struct path pipeline_verb_parent(const struct pipeline_call *call);

extern const struct flag_group pipeline_server_alone[];
extern const struct flag pipeline_list_flags[];
