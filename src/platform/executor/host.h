/* host.h: what the local executor knows of this machine and of its configuration.
 * It is found out once and never changes, so any thread may read it. */
#pragma once
#include "platform/executor/delegation.h"
#include "platform/executor/engine.h"
#include "platform/executor/gpus.h"
#include "platform/executor/local.h"
#include "platform/executor/pip_settings.h"
#include "platform/executor/staging_config.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct host {
    struct arena arena;
    struct local_settings settings;
    struct python_config python;
    struct pip_settings pip;
    const char *search_path, *user_home; /* the server's PATH and HOME; the latter may be NULL */
    const char *program, *runner, *shim;
    const char *model_server; /* the folder of the one in Python */

    const char *bubblewrap; /* NULL if jobs get no sandbox */
    struct err why_unsandboxed;
    bool needs_user_namespace, has_network_namespaces;
    struct words binds, writable_binds;
    struct words hidden; /* real paths */

    struct delegation cgroups;
    struct gpus gpus;
    struct engine engine;
    struct staging_config staging;
};

struct programs {
    const char *program, *runner, *shim, *model_server;
};

MUST_USE bool programs_find(struct arena *arena, struct programs *found, struct err *err);
/* As far as that can be done on another machine than the one that they are for. */
MUST_USE bool host_check_sections(const struct local_settings *settings, struct err *err);

/* Call host_fini even if it fails. Unless `may_change`, it leaves the machine as it is. */
MUST_USE bool host_init(struct host *host, const struct local_settings *settings, bool may_change,
                        struct err *err);
void host_fini(struct host *host);

/* Waits for a command, and gives what it printed on both streams. Sets errno if it cannot be run.
 */
void host_capture(const struct words *args, const struct words *env, char *text, size_t capacity);
