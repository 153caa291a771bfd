#include "platform/porter/porter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/thread.h"
#include "platform/executor/wanted.h"
#include "platform/porter/intake.h"
#include "platform/porter/mount.h"
#include "platform/porter/outflow.h"
#include "platform/porter/selection.h"
#include "runner/protocol.h"

#define HURRIED_PERIOD_MS 500

struct porter {
    struct errand errand;
    int wake_fd;
    atomic_int last_word; /* the runner's; PORTER_NOTICE until it has said one */
};

static bool has_ended(const struct porter *p)
{
    return p->last_word == PORTER_FINISH || p->last_word == PORTER_FINISH_FAILURE;
}

/* The main thread may be deep in a transfer when the runner speaks, or goes. */
static void *listen_to_runner(void *argument)
{
    struct porter *p = argument;
    for (char word; recv(RUNNER_FD, &word, 1, 0) == 1; eventfd_write(p->wake_fd, 1)) {
        if (word != PORTER_HURRY)
            p->last_word = word;
        else if (!p->errand.hurried_at)
            p->errand.hurried_at = clock_seconds();
    }
    if (p->errand.plan.client)
        mount_end(&p->errand);
    _exit(0);
}

/* Returns false once the replica has ended. */
static bool rest(struct porter *p, int milliseconds)
{
    if (!has_ended(p))
        poll(&(struct pollfd){p->wake_fd, POLLIN}, 1, milliseconds);
    eventfd_read(p->wake_fd, &(eventfd_t){0});
    return !has_ended(p);
}

static bool find_buckets(struct errand *e, struct err *err)
{
    for (size_t i = 0; i < e->plan.buckets.count; i++)
        strset_add(&e->buckets, slice_of(e->plan.buckets.items[i]));
    struct inventory all = {0};
    bool ok = true;
    for (double since = 0;
         ok && !e->plan.buckets.count && !store_list_buckets(&e->store, URI_SCHEME, &all, err);)
        ok = errand_may_retry(e, err, &since) || err_wrap(err, "cannot list the project's buckets");
    for (size_t i = 0; i < all.count; i++)
        strset_add(&e->buckets, wanted_bucket(all.items[i].name));
    inventory_fini(&all);
    return ok;
}

static bool make_bucket_folders(const struct errand *e, struct err *err)
{
    for (uint32_t i = 0; i < e->buckets.count; i++)
        if (!selection_make_parents(e, path_format(URI_SCHEME "%s/", e->buckets.items[i].data).text,
                                    err))
            return false;
    return true;
}

/* A failure is told once, and tried again each time. */
static void sync_as_it_runs(struct porter *p, struct outflow *out)
{
    struct err err, told = {0};
    while (
        rest(p, p->errand.hurried_at ? HURRIED_PERIOD_MS : (int)p->errand.plan.sync_seconds * 1000))
        if (!outflow_sync(out, false, &err) && err.code != told.code) {
            errand_say(PORTER_WARNING, "Not all that it has written to /gcs is stored yet: %s",
                       err.message);
            told = err;
        }
}

static bool sync_at_end(struct porter *p, struct outflow *out, struct err *err)
{
    for (double since = 0; !outflow_sync(out, true, err);)
        if (!errand_may_retry(&p->errand, err, &since))
            return false;
    if (out->sent_files)
        errand_say(PORTER_NOTICE, "Stored what it wrote to /gcs: %s, in %s upload%s.",
                   number_of_bytes(out->sent_bytes).text, number_with_commas(out->sent_files).text,
                   out->sent_files == 1 ? "" : "s");
    if (out->unseen_count)
        errand_say(
            PORTER_WARNING,
            "It wrote over %s that had not been staged, such as %s. To add to an object, name "
            "it in " STAGE_VARIABLE ".",
            out->unseen_count == 1 ? "an object" : "objects", out->first_unseen.text);
    if (p->last_word == PORTER_FINISH_FAILURE)
        selection_explain_failure(&p->errand);
    return true;
}

static bool stage(struct porter *p, struct err *err)
{
    struct errand *e = &p->errand;
    struct manifest manifest = {0};
    struct outflow out = {e, &manifest};
    umask(0); /* the gang's folder guards them, and the replica may be any user */
    bool ok = make_bucket_folders(e, err) && intake_run(e, &manifest, err);
    if (ok) {
        errand_say(PORTER_DONE, "%s", "");
        sync_as_it_runs(p, &out);
        ok = sync_at_end(p, &out, err);
    }
    manifest_fini(&manifest);
    return ok;
}

static bool keep_mounted(struct porter *p, struct err *err)
{
    pid_t client;
    bool ok = mount_begin(&p->errand, &client, err);
    if (ok) {
        selection_make_folders(&p->errand);
        errand_say(PORTER_DONE, "%s", "");
        while (rest(p, -1))
            continue;
        ok = mount_flush(&p->errand, client, err);
    }
    mount_end(&p->errand);
    return ok;
}

static bool carry(struct porter *p, struct err *err)
{
    struct errand *e = &p->errand;
    json_t *server = clients_recall(e->plan.credentials, err);
    e->server =
        (struct client_setup){json_get_string(server, "url"), json_get_string(server, "token"),
                              e->plan.project, json_get_string(server, "authority")};
    bool ok = server && errand_connect(e, &e->store, err) && find_buckets(e, err) &&
              (e->plan.client ? keep_mounted : stage)(p, err);
    json_decref(server);
    return ok;
}

void porter_run(const char *stem, struct err *err)
{
    struct path path = path_format("%s" PLAN_SUFFIX, stem);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        err_format_errno(err, "cannot open %s", path.text);
        return;
    }
    struct arena arena = {0};
    struct run_plan plan = {0};
    bool ok = run_plan_read(&arena, fd, &plan, err) &&
              (plan.porter.program || err_set(err, ERR_INVALID_ARGUMENT, "%s has no porter", stem));
    close(fd);
    struct porter p = {{stem, plan.porter}, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    pthread_t listener;
    prctl(PR_SET_NAME, PORTER_NAME);
    if (ok && thread_start(&listener, "listener", listen_to_runner, &p, err)) {
        ok = carry(&p, err);
        errand_say(ok ? PORTER_DONE : PORTER_FAILED, "%s", ok ? "" : err->message);
        pthread_join(listener, NULL); /* which ends the process, once the runner has heard */
    }
    arena_fini(&arena);
}
