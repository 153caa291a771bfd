/* gang_rig.h: a local executor on a home in the scratch folder, for tests that run real processes.
 * Each gang has one replica unless a test plans its own. These calls abort if they fail. */
#pragma once
#include "platform/executor/local.h"

#define RIG_REPLICA "workerpool0-0"

/* For tests, which have support/test.h. It shows the whole text when it fails. */
#define assert_contains(text, words)                                                               \
    (strstr(text, words) ? (void)0 : fail_with("\"%s\" is not in:\n%s", words, text))

struct gang_rig {
    struct path home, gangs, cache, buckets, project; /* the last is what jobs see as /gcs */
    json_t *config;
    struct local_settings settings;
    struct executor *executor;
    struct buf log;
};

/* `config` is JSON with any of the sections images, python and sandbox. */
struct gang_rig *gang_rig_new(enum runtime_choice runtime, const char *config);
void gang_rig_restart(struct gang_rig *rig); /* as a new server would */
void gang_rig_free(struct gang_rig *rig);    /* ends and removes every gang */

/* Fills in the replica's name, and the built-in image if it names none. */
void gang_rig_start(struct gang_rig *rig, const char *gang, struct replica_plan replica);
void gang_rig_start_script(struct gang_rig *rig, const char *gang, struct replica_plan replica,
                           const char *script);

/* These wait on the executor's descriptor alone, so a change that it misses fails the test. */
struct replica_status gang_rig_await_end(struct gang_rig *rig, const char *gang);
void gang_rig_await_line(struct gang_rig *rig, const char *gang, const char *words);

/* The whole log, as lines that begin "out: ", "error: ", "notice: " or "warning: ". */
const char *gang_rig_log(struct gang_rig *rig, const char *gang);
/* Runs a script that must succeed, and returns its log. */
const char *gang_rig_run(struct gang_rig *rig, const char *gang, const char *script);
