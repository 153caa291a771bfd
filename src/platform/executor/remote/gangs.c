#include "platform/executor/remote/gangs.h"
#include "platform/executor/remote/lease.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "base/unix_socket.h"
#include "runner/protocol.h"
#include "runner/words.h"

#define WHEREABOUTS_FILE ".whereabouts.json"

static const struct document_format gang_format = {"trainyard-gang", 1};

/* An attempt's gang is named for its job, with its number after a dash. One that we have forgotten
 * may still have its lease, if that could not be revoked at the time. */
static bool revoke_earlier_leases(const char *buckets, const char *id, struct err *err)
{
    const char *dash = strrchr(id, '-');
    for (long number = dash ? strtol(dash + 1, NULL, 10) : 0; --number > 0;)
        if (!lease_revoke(buckets, path_format("%.*s-%ld", (int)(dash - id), id, number).text, err))
            return false;
    return true;
}

bool gang_grant_lease(struct remote_gangs *gangs, struct remote_gang *g, struct err *err)
{
    if (!gangs->buckets || !json_object_size(json_object_get(g->plan, "files")))
        return true;
    bool follows_loss = json_is_true(json_object_get(g->plan, "follows_loss"));
    pthread_mutex_unlock(&gangs->lock);
    bool ok = (!follows_loss || revoke_earlier_leases(gangs->buckets, g->id, err)) &&
              lease_grant(g->order->bucket_folder, g->id, err);
    pthread_mutex_lock(&gangs->lock);
    if (!ok)
        err->code = ERR_RESOURCE_EXHAUSTED; /* so that it waits, and others are tried */
    return ok || err_wrap(err, "its way to the buckets cannot be made");
}

void gang_revoke_lease(struct remote_gangs *gangs, struct remote_gang *g)
{
    struct err err;
    pthread_mutex_unlock(&gangs->lock);
    if (gangs->buckets && !lease_revoke(gangs->buckets, g->id, &err))
        log_warning("%s", err.message);
    pthread_mutex_lock(&gangs->lock);
}

struct path gang_file(const struct remote_gang *g, const char *replica, const char *suffix)
{
    return path_format("%s/%s%s", g->folder, replica, suffix);
}

static struct remote_gang *add(struct remote_gangs *gangs, const char *id)
{
    struct remote_gang *g = NEW(struct remote_gang);
    g->id = word_format(&g->arena, "%s", id);
    g->folder = word_format(&g->arena, "%s/%s", gangs->folder, id);
    TAILQ_INSERT_TAIL(&gangs->all, g, siblings);
    return g;
}

static void disband(struct remote_gang *g)
{
    for (struct remote_replica *r = g->replicas; r < g->replicas + g->replica_count; r++) {
        if (r->listener >= 0)
            close(r->listener);
        json_decref(r->use);
    }
    for (size_t i = 0; i < g->seat_count; i++)
        json_decref(g->seats[i].holder);
    g->replica_count = g->seat_count = 0;
}

void gang_free(struct remote_gang *g)
{
    disband(g);
    json_decref(g->plan);
    json_decref(g->avoided_nodes);
    json_decref(g->preferred_nodes);
    arena_fini(&g->arena);
    free(g);
}

static bool enrol(struct remote_gang *g, const json_t *plan, struct err *err)
{
    const char *name = json_get_string(plan, "name"),
               *model = json_get_string(plan, "model_folder");
    if (!check_name(name, err))
        return false;
    struct remote_replica *r = &g->replicas[g->replica_count++];
    *r = (struct remote_replica){word_format(&g->arena, "%s", name),
                                 *model ? word_format(&g->arena, "%s", model) : NULL, -1};
    if (!json_get_count(plan, "http_port"))
        return true;
    mkdir(path_join(g->folder, SOCKETS_FOLDER).text, 0700);
    struct path socket = gang_file(g, SOCKETS_FOLDER "/", name);
    return (r->listener = unix_socket_listen(socket.text)) >= 0 ||
           err_system(err, "cannot listen on %s", socket.text);
}

bool gang_enrol(struct remote_gang *g, const json_t *replicas, size_t seat_count, struct err *err)
{
    size_t count = json_array_size(replicas);
    if (!seat_count || !count || count % seat_count)
        return err_set(err, ERR_INVALID_ARGUMENT, "the gang has no replica for some post");
    g->replicas = arena_alloc(&g->arena, count * sizeof *g->replicas);
    g->seats = arena_alloc(&g->arena, seat_count * sizeof *g->seats);
    while (g->seat_count < seat_count)
        g->seats[g->seat_count++] = (struct seat){.wake_fd = -1, .heard = clock_seconds()};
    for (size_t i = 0; i < count; i++) {
        if (!enrol(g, json_array_get(replicas, i), err)) {
            disband(g);
            return false;
        }
    }
    return true;
}

static json_t *new_document(const struct remote_gang *g)
{
    json_t *document = document_new(&gang_format), *replicas = json_array(), *seats = json_array();
    for (const struct remote_replica *r = g->replicas; r < g->replicas + g->replica_count; r++)
        json_array_append_new(replicas, json_pack("{ss ss? si}", "name", r->name, "model_folder",
                                                  r->model_folder, "http_port", r->listener >= 0));
    for (size_t i = 0; i < g->seat_count; i++)
        json_array_append_new(seats, json_deep_copy(g->seats[i].holder));
    json_object_update_new(document,
                           json_pack("{so so so}", "replicas", replicas, "seats", seats, "eviction",
                                     json_of_slice(slice_of(g->news.eviction))));
    return document;
}

bool gang_save(struct remote_gangs *gangs, struct remote_gang *g, struct err *err)
{
    json_t *document = new_document(g);
    g->users++;
    pthread_mutex_unlock(&gangs->lock);
    bool ok = document_save(document, path_join(g->folder, GANG_FILE).text, err);
    pthread_mutex_lock(&gangs->lock);
    gangs_release(gangs, g);
    json_decref(document);
    return ok;
}

static void restore(struct remote_gang *g, const json_t *document)
{
    for (size_t i = 0; i < g->seat_count; i++)
        g->seats[i].holder = json_incref(json_array_get(json_object_get(document, "seats"), i));
    struct err ignored;
    for (struct remote_replica *r = g->replicas; r < g->replicas + g->replica_count; r++)
        if (!claim_read(gang_file(g, r->name, CLAIM_SUFFIX).text, &r->status, &ignored))
            r->status = (struct replica_status){0};
    snprintf(g->news.eviction, sizeof g->news.eviction, "%s",
             json_get_string(document, "eviction"));
    g->is_placed = g->is_launched = true;
}

/* One whose seats cannot be read may be running, so it must not start again. */
static void load(struct remote_gang *g)
{
    struct path path = path_join(g->folder, GANG_FILE);
    if (!file_exists(path.text))
        return;
    struct err err;
    json_t *document = document_load(&gang_format, path.text, &err);
    if (document && gang_enrol(g, json_object_get(document, "replicas"),
                               json_array_size(json_object_get(document, "seats")), &err)) {
        restore(g, document);
    } else {
        log_warning("the gang %s is given up: %s", g->id, err.message);
        g->is_launched = g->is_stopped = true;
    }
    json_decref(document);
}

bool gangs_init(struct remote_gangs *gangs, const char *folder, struct err *err)
{
    *gangs = (struct remote_gangs){PTHREAD_MUTEX_INITIALIZER,
                                   .folder = folder,
                                   .changed = json_object(),
                                   .silent = json_object(),
                                   .change_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                                   .clerk_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
    TAILQ_INIT(&gangs->all);
    whereabouts_init(&gangs->whereabouts, path_join(folder, WHEREABOUTS_FILE).text);
    DIR *listing = gangs->change_fd >= 0 && gangs->clerk_fd >= 0 ? opendir(folder) : NULL;
    if (!listing)
        return err_system(err, "cannot read %s", folder);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_name(entry->d_name))
            load(add(gangs, entry->d_name));
    closedir(listing);
    return true;
}

void gangs_fini(struct remote_gangs *gangs)
{
    if (!gangs->folder)
        return;
    for (struct remote_gang *g = TAILQ_FIRST(&gangs->all), *next; g; g = next) {
        next = TAILQ_NEXT(g, siblings);
        gang_free(g);
    }
    json_decref(gangs->changed);
    json_decref(gangs->silent);
    whereabouts_fini(&gangs->whereabouts);
    close(gangs->change_fd);
    close(gangs->clerk_fd);
}

static struct remote_gang *find_any(struct remote_gangs *gangs, const char *id)
{
    struct remote_gang *g = TAILQ_FIRST(&gangs->all);
    while (g && strcmp(g->id, id) != 0)
        g = TAILQ_NEXT(g, siblings);
    return g;
}

struct remote_gang *gangs_find(struct remote_gangs *gangs, const char *id)
{
    struct remote_gang *g = find_any(gangs, id);
    return g && !g->is_removed ? g : NULL;
}

static bool make_folders(const struct remote_gangs *gangs, const char *id, struct err *err)
{
    static const char *const folders[] = {"", SHARED_FOLDER, CLUSTER_FOLDER};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct path path = path_format("%s/%s/%s", gangs->folder, id, folders[i]);
        if (mkdir(path.text, 0700) != 0 && errno != EEXIST)
            return err_system(err, "cannot make the folder %s", path.text);
    }
    return true;
}

struct remote_gang *gangs_find_or_add(struct remote_gangs *gangs, const char *id, struct err *err)
{
    struct remote_gang *g = find_any(gangs, id);
    if (g && g->is_removed) {
        err_format(err, ERR_UNAVAILABLE, "the gang %s is being removed", id);
        return NULL;
    }
    if (!check_name(id, err) || !make_folders(gangs, id, err))
        return NULL;
    return g ? g : add(gangs, id);
}

void gangs_release(struct remote_gangs *gangs, struct remote_gang *g)
{
    if (--g->users == 0 && g->is_ended)
        eventfd_write(gangs->clerk_fd, 1);
}

void gangs_announce(struct remote_gangs *gangs, const char *id)
{
    json_object_set_new(gangs->changed, id, json_true());
    eventfd_write(gangs->change_fd, 1);
}

struct remote_replica *gang_replica(const struct remote_gang *g, const char *name)
{
    for (size_t i = 0; i < g->replica_count; i++)
        if (strcmp(g->replicas[i].name, name) == 0)
            return &g->replicas[i];
    return NULL;
}

size_t gang_seat_size(const struct remote_gang *g)
{
    return g->replica_count / g->seat_count;
}

struct seat *gang_seat_of(const struct remote_gang *g, const struct remote_replica *r)
{
    return &g->seats[(size_t)(r - g->replicas) / gang_seat_size(g)];
}

struct remote_replica *seat_first(const struct remote_gang *g, const struct seat *seat)
{
    return g->replicas + (size_t)(seat - g->seats) * gang_seat_size(g);
}

void gang_wake_sessions(const struct remote_gang *g)
{
    for (size_t i = 0; i < g->seat_count; i++)
        if (g->seats[i].wake_fd >= 0)
            eventfd_write(g->seats[i].wake_fd, 1);
}

bool seat_has_ended(const struct remote_gang *g, const struct seat *seat)
{
    EACH_IN_SEAT(r, g, seat)
        if (r->status.phase != REPLICA_ENDED)
            return false;
    return true;
}

/* Nobody saw when a lost one went, so its end is the last that was heard of it. */
void seat_end(struct remote_gangs *gangs, struct remote_gang *g, struct seat *seat,
              enum replica_end end, const char *detail)
{
    if (seat_has_ended(g, seat))
        return;
    int64_t silence_us = (int64_t)((clock_seconds() - seat->heard) * SECOND_US);
    int64_t end_time_us = end != END_LOST   ? timestamp_now()
                          : seat->was_heard ? timestamp_now() - silence_us
                                            : 0;
    EACH_IN_SEAT(r, g, seat) {
        if (r->status.phase == REPLICA_ENDED)
            continue;
        int64_t start_time_us = r->status.start_time_us;
        r->status = (struct replica_status){REPLICA_ENDED, end, 0, start_time_us,
                                            MAX(end_time_us, start_time_us)};
        snprintf(r->status.detail, sizeof r->status.detail, "%s", detail);
    }
    gang_wake_sessions(g);
    gangs_announce(gangs, g->id);
}

void gang_evict(struct remote_gangs *gangs, struct remote_gang *g, const char *reason)
{
    if (*g->news.eviction || g->is_stopped)
        return;
    struct slice text = {reason, strnlen(reason, sizeof g->news.eviction - 1)};
    memcpy(g->news.eviction, reason, text_utf8_prefix(text));
    gangs_announce(gangs, g->id);
    struct err err;
    if (g->is_launched && !gang_save(gangs, g, &err))
        log_warning("%s", err.message);
}

void gang_tell_wait(struct remote_gangs *gangs, struct remote_gang *g, const char *reason)
{
    char *wait = g->news.wait;
    struct slice text = {reason, strnlen(reason, sizeof g->news.wait - 1)};
    text.size = text_utf8_prefix(text);
    if (slice_equal(text, slice_of(wait)))
        return;
    snprintf(wait, sizeof g->news.wait, "%.*s", (int)text.size, reason);
    gangs_announce(gangs, g->id);
}
