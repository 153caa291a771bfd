/* storage_verb.h: what the verbs of `trainyard storage` share. */
#pragma once
#include "cli/command.h"
#include "cli/remote.h"
#include "storage/store.h"

struct storage_options {
    struct remote_options remote;
    bool recursive, is_long, no_clobber, deletes, dry_run;
    const char *range;
};

#define STORAGE_OPTION(field) offsetof(struct storage_options, field)
#define STORAGE_GROUPS(flags)                                                                      \
    ((const struct flag_group[]){                                                                  \
        {"Flags", flags}, {"Server", remote_flags, STORAGE_OPTION(remote)}, {0}})

/* One use of a verb. */
struct errand {
    struct storage_options options;
    char **names; /* the operands */
    size_t count;
    bool has_file_uri; /* one was given as file://, and is now a path */
    struct store store;

    json_t *report; /* NULL without --json */
    uint64_t copied, copied_bytes, removed;
    bool is_quiet;
    bool prints; /* objects, to standard output */
};

struct storage_verb {
    const struct command *command;
    /* What is wrong with the command line, or NULL. May itself be NULL. */
    const char *(*find_misuse)(const struct errand *e);
    bool (*run)(struct errand *e, struct err *err);
    bool takes_scheme; /* alone, as an operand */
};

enum exit_status storage_verb_run(const struct storage_verb *verb, int argc, char **argv);

const char *errand_needs_uris(const struct errand *e); /* a find_misuse */

/* Copies, unless it is a dry run. Threads: any. */
MUST_USE bool errand_transfer(const struct errand *e, const struct store *s,
                              const struct item *from, const char *to, struct err *err);
void errand_report_copy(struct errand *e, const struct item *from, const char *to);
/* Removes, unless it is a dry run, and reports it. */
MUST_USE bool errand_remove(struct errand *e, const struct item *file, struct err *err);

/* The array of that name in the report, which is made if need be; NULL without a report. */
json_t *errand_list(const struct errand *e, const char *name);

/* Makes the folder `to` hold what is in the folder `from`. Both end in a slash. */
MUST_USE bool errand_copy_folder(struct errand *e, const char *from, const char *to,
                                 struct err *err);

extern const struct command storage_ls_command, storage_cp_command, storage_rsync_command;
