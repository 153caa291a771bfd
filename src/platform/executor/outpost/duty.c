#include "platform/executor/outpost/duty.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/stop.h"
#include "base/timestamp.h"
#include "platform/executor/outpost/localise.h"
#include "platform/executor/outpost/renewal.h"
#include "platform/executor/remote/lease.h"
#include "platform/executor/remote/orders.h"
#include "platform/executor/remote/shipment.h"
#include "platform/executor/runtime.h"

#define SAMPLE_MS 1000
#define REST_MS 5 /* so that a talkative job's lines go in batches */
#define REDIAL_MS 500
#define MODEL_TRIES 600

struct duty {
    json_t *orders;
    struct arena arena;
    struct gang_plan plan;
    struct replica_plan *replicas; /* the plan's */
    struct node_config node;
    struct camp *camp;
    struct carrier *carrier;
    struct err why_no_camp; /* its code is 0 if there is one */
    int news_fd, wake_fd;
    int stop_fd; /* readable for good from the first stop, to cut preparations short */
    pthread_t thread;
    struct local_settings settings;
    struct executor *executor;

    pthread_mutex_t lock; /* guards the rest */
    struct replica_status *statuses;
    json_t *use;
    double grace_seconds; /* infinite until it is stopped */
    bool is_dismissed;
};

const char *duty_project(const struct duty *d)
{
    return d->plan.project_id;
}

size_t duty_replica_count(const struct duty *d)
{
    return d->plan.replica_count;
}

const char *duty_replica_name(const struct duty *d, size_t replica)
{
    return d->replicas[replica].name;
}

struct path duty_file(const struct duty *d, size_t replica, const char *suffix)
{
    return d->why_no_camp.code ? (struct path){""}
                               : path_format("%s/%s/%s%s", d->camp->folder.text, d->plan.id,
                                             d->replicas[replica].name, suffix);
}

struct replica_status duty_status(struct duty *d, size_t replica)
{
    pthread_mutex_lock(&d->lock);
    struct replica_status status = d->statuses[replica];
    pthread_mutex_unlock(&d->lock);
    return status;
}

json_t *duty_use(struct duty *d)
{
    pthread_mutex_lock(&d->lock);
    json_t *use = json_deep_copy(d->use);
    pthread_mutex_unlock(&d->lock);
    return use;
}

/* The executor is there before any status is published, and its `address` changes nothing. */
struct path duty_socket(struct duty *d, const char *replica)
{
    for (size_t i = 0; i < d->plan.replica_count; i++)
        if (strcmp(d->replicas[i].name, replica) == 0 && duty_status(d, i).phase && d->executor)
            return d->executor->address(d->executor, d->plan.id, replica);
    return (struct path){""};
}

void duty_stop(struct duty *d, double grace_seconds)
{
    pthread_mutex_lock(&d->lock);
    d->grace_seconds = fmin(d->grace_seconds, fmax(grace_seconds, 0));
    pthread_mutex_unlock(&d->lock);
    eventfd_write(d->stop_fd, 1);
    eventfd_write(d->wake_fd, 1);
}

void duty_evict(struct duty *d)
{
    duty_stop(d, d->plan.grace_seconds);
}

/* Waits that long at most. */
static bool is_stopped(const struct duty *d, int wait_ms)
{
    return poll(&(struct pollfd){d->stop_fd, POLLIN}, 1, wait_ms) > 0;
}

/* A gang with no credentials is one of our own servers, which reads no bucket. Where buckets are
 * not shared, each replica's porter brings them. */
static bool find_buckets(struct duty *d, struct err *err)
{
    if (json_object_size(json_object_get(d->orders, "files")) == 0 ||
        d->settings.gcs != GCS_SHARED) {
        d->plan.bucket_folder = word_format(&d->arena, "%s/.no-buckets", d->camp->folder.text);
        return true;
    }
    const char *buckets = d->node.buckets ? d->node.buckets : "";
    d->plan.bucket_folder =
        word_format(&d->arena, "%s/%s", buckets, path_name(d->plan.bucket_folder));
    d->plan.lease = word_format(&d->arena, "%s", lease_folder(buckets, d->plan.id).text);
    if (!file_is_folder(d->plan.bucket_folder) || !file_is_folder(d->plan.lease))
        return err_set(
            err, ERR_FAILED_PRECONDITION,
            "its node does not have the server's buckets at %s; see executor.node.buckets, "
            "or do without them by setting executor.node.gcs to stage",
            *buckets ? buckets : "all");
    return !d->plan.follows_loss || renewal_run(&d->plan, d->carrier->post == 0, d->stop_fd, err);
}

static bool check_sandbox(struct duty *d, struct err *err)
{
    if (!json_is_true(json_object_get(d->orders, "needs_sandbox")) ||
        d->executor->capacity(d->executor).is_sandboxed)
        return true;
    struct runtime runtime;
    for (size_t i = 0; i < d->plan.replica_count; i++) {
        if (!runtime_foresee(&d->arena, &d->settings, &d->replicas[i], &runtime, err))
            return false;
        if (runtime.kind != RUNS_IN_CONTAINER)
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "its node cannot make a sandbox, as `trainyard doctor` explains; to "
                           "do without, set executor.node.sandbox.enabled to false");
    }
    return true;
}

static bool open_executor(struct duty *d, struct err *err)
{
    d->settings = node_config_settings(&d->node);
    d->settings.gangs_folder = d->camp->folder.text;
    d->settings.cache_folder = d->camp->cache.text;
    d->settings.home_folder = d->camp->base.text;
    const json_t *private = json_object_get(d->orders, "private");
    d->settings.server_home = json_string_value(json_object_get(private, "home"));
    for (size_t i = 0; i < COUNT_OF(d->settings.secret_files); i++)
        d->settings.secret_files[i] =
            json_string_value(json_array_get(json_object_get(private, "files"), i));
    if (d->node.buckets && file_is_folder(d->node.buckets))
        d->settings.buckets_folder = d->node.buckets;
    return (d->executor = local_executor_new(&d->settings, err)) && check_sandbox(d, err);
}

static bool write_shared(const char *folder, json_t *files, struct err *err)
{
    const char *name;
    json_t *text;
    json_object_foreach(files, name, text) {
        struct path path = path_join(folder, path_name(name));
        int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (fd < 0)
            return err_system(err, "cannot write %s", path.text);
        bool ok = file_write_all(fd, json_slice(text), path.text, err);
        close(fd);
        if (!ok)
            return false;
    }
    return true;
}

static bool make_plan_local(struct duty *d, struct err *err)
{
    struct path shared;
    if (!d->executor->make_folder(d->executor, d->plan.id, &shared, err))
        return false;
    localise_orders(d->orders, shared.text, host_port_format(&d->carrier->door).text);
    return write_shared(shared.text, json_object_get(d->orders, "files"), err);
}

/* It outlasts a restart of the server. */
static bool fetch_model(struct duty *d, const char *replica, const char *folder, struct err *err)
{
    for (int tries = 1;; tries++) {
        json_t *opening =
            carrier_opening(d->carrier, "model", json_pack("{ss}", "replica", replica));
        struct link *link = link_dial(d->carrier->ticket, opening, d->stop_fd, err);
        bool ok = link && shipment_receive(link, folder, err);
        link_close(link);
        if (ok)
            return true;
        if (err->code != ERR_UNAVAILABLE || tries == MODEL_TRIES || is_stopped(d, REDIAL_MS))
            return err_wrap(err, "fetching its model");
    }
}

/* Replicas that have one model share its copy. */
static bool fetch_models(struct duty *d, struct err *err)
{
    const char *fetched = NULL, *copy = NULL;
    for (struct replica_plan *r = d->replicas; r < d->replicas + d->plan.replica_count; r++) {
        if (!r->model_folder)
            continue;
        if (!fetched || strcmp(fetched, r->model_folder) != 0) {
            fetched = r->model_folder;
            copy = word_format(&d->arena, "%s/.model-%s", d->camp->folder.text, r->name);
            if (!fetch_model(d, r->name, copy, err))
                return false;
        }
        r->model_folder = copy;
    }
    return true;
}

static bool prepare(struct duty *d, struct err *err)
{
    *err = d->why_no_camp;
    return !err->code && open_executor(d, err) && make_plan_local(d, err) && find_buckets(d, err) &&
           fetch_models(d, err);
}

/* `failure` is why it may never have started. */
static struct replica_status observe(struct duty *d, size_t replica, const struct err *failure)
{
    struct replica_status status = {0};
    if (d->executor)
        d->executor->status(d->executor, d->plan.id, d->replicas[replica].name, &status);
    if (status.phase == REPLICA_ABSENT) {
        status =
            (struct replica_status){REPLICA_ENDED, END_STOPPED, .end_time_us = timestamp_now()};
        if (!is_stopped(d, 0)) {
            status.end = failure->code == ERR_UNAVAILABLE ? END_LOST : END_NOT_STARTED;
            snprintf(status.detail, sizeof status.detail, "%.*s", (int)sizeof status.detail - 1,
                     failure->message);
        }
    }
    /* The cluster may have signalled the program too, and it may then well exit with 0. */
    if (status.phase == REPLICA_ENDED && stop_requested())
        status.end = END_STOPPED;
    return status;
}

/* Returns how many have not ended. */
static size_t publish_statuses(struct duty *d, const struct err *failure)
{
    size_t left = 0;
    for (size_t i = 0; i < d->plan.replica_count; i++) {
        if (d->statuses[i].phase == REPLICA_ENDED)
            continue;
        struct replica_status status = observe(d, i, failure);
        left += status.phase != REPLICA_ENDED;
        pthread_mutex_lock(&d->lock);
        d->statuses[i] = status;
        pthread_mutex_unlock(&d->lock);
    }
    eventfd_write(d->news_fd, 1);
    return left;
}

static void publish_use(struct duty *d)
{
    struct executor *e = d->executor;
    json_t *use = json_object();
    for (const struct replica_plan *r = d->replicas; r < d->replicas + d->plan.replica_count; r++) {
        double seconds;
        bool has_cpu = e->cpu_seconds(e, d->plan.id, r->name, &seconds);
        json_object_set_new(
            use, r->name,
            json_pack("{so* so*}", "cpu", has_cpu ? json_real(seconds) : NULL, "gpus",
                      r->accelerator_count ? e->gpu_use(e, d->plan.id, r->name) : NULL));
    }
    pthread_mutex_lock(&d->lock);
    json_decref(d->use);
    d->use = use;
    pthread_mutex_unlock(&d->lock);
}

/* Returns false once the outpost is leaving. */
static bool take_orders(struct duty *d, double *grace_given)
{
    pthread_mutex_lock(&d->lock);
    double grace_seconds = d->grace_seconds;
    bool is_dismissed = d->is_dismissed;
    pthread_mutex_unlock(&d->lock);
    if (grace_seconds < *grace_given)
        d->executor->stop(d->executor, d->plan.id, *grace_given = grace_seconds);
    return !is_dismissed;
}

static void *run(void *argument)
{
    struct duty *d = argument;
    struct err failure;
    if (prepare(d, &failure) && !is_stopped(d, 0) &&
        d->executor->start(d->executor, &d->plan, &failure))
        err_format(&failure, ERR_UNAVAILABLE, "its runner ended before it began");
    double grace_given = INFINITY, sample_due = 0;
    while (publish_statuses(d, &failure) && take_orders(d, &grace_given)) {
        if (clock_seconds() >= sample_due) {
            publish_use(d);
            sample_due = clock_seconds() + SAMPLE_MS / 2e3;
        }
        struct pollfd events[] = {{d->wake_fd, POLLIN}, {d->executor->change_fd, POLLIN}};
        poll(events, 1, REST_MS);
        poll(events, COUNT_OF(events), SAMPLE_MS / 2);
        eventfd_read(d->wake_fd, &(eventfd_t){0});
        while (d->executor->next_change(d->executor))
            continue;
    }
    return NULL;
}

static void release(struct duty *d)
{
    if (d->executor)
        d->executor->free(d->executor);
    close(d->wake_fd);
    close(d->stop_fd);
    json_decref(d->use);
    json_decref(d->orders);
    arena_fini(&d->arena);
    free(d);
}

struct duty *duty_start(json_t *orders, struct camp *camp, struct carrier *carrier, int news_fd,
                        struct err *err)
{
    struct duty *d = NEW(struct duty);
    *d = (struct duty){orders,
                       .camp = camp,
                       .carrier = carrier,
                       .news_fd = news_fd,
                       .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                       .stop_fd = eventfd(0, EFD_CLOEXEC),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .use = json_object(),
                       .grace_seconds = INFINITY};
    if (orders_read_plan(&d->arena, orders, &d->plan, err)) {
        d->replicas = (struct replica_plan *)d->plan.replicas;
        d->statuses = arena_alloc(&d->arena, d->plan.replica_count * sizeof *d->statuses);
        if (node_config_read(json_object_get(orders, "node"), &d->node, &d->why_no_camp) &&
            camp_choose_ground(camp, &d->node, &d->why_no_camp) &&
            camp_pitch(camp, d->plan.id, carrier->post, &d->why_no_camp))
            d->why_no_camp.code = 0;
        if (thread_start(&d->thread, "duty", run, d, err))
            return d;
    }
    release(d);
    return NULL;
}

void duty_free(struct duty *d)
{
    if (!d)
        return;
    pthread_mutex_lock(&d->lock);
    d->is_dismissed = true;
    pthread_mutex_unlock(&d->lock);
    duty_stop(d, 0);
    pthread_join(d->thread, NULL);
    release(d);
}
