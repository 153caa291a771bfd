/* The clerk holds the gangs' lock, and lets go of it for each call to the cluster. It alone frees
 * gangs, so those that it has in hand stay good meanwhile. */
#include "platform/executor/remote/clerk.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/tree.h"
#include "platform/executor/remote/verdicts.h"
#include "runner/words.h"

#define LOOK_SECONDS 2.0
#define RETRY_SECONDS 2.0
#define ROUND_SECONDS 0.5
#define SURVEY_SECONDS 300.0
#define SURVEY_RETRY_SECONDS 10.0

static const struct document_format nodes_format = {"trainyard-nodes", 1};

static void lock(const struct clerk *c)
{
    pthread_mutex_lock(&c->gangs->lock);
}

static void unlock(const struct clerk *c)
{
    pthread_mutex_unlock(&c->gangs->lock);
}

static bool may_pass(const struct err *err)
{
    return err->code == ERR_UNAVAILABLE || err->code == ERR_RESOURCE_EXHAUSTED;
}

static void keep_nodes(const struct clerk *c, const struct nodes *nodes)
{
    struct err err;
    json_t *document = document_new(&nodes_format);
    json_object_set_new(document, "nodes", nodes_describe(nodes));
    if (!document_save(document, c->nodes_file, &err))
        log_warning("%s", err.message);
    json_decref(document);
}

static void recall_nodes(struct clerk *c, const struct err *why)
{
    struct err ignored;
    json_t *document = document_load(&nodes_format, c->nodes_file, &ignored);
    bool knows = document && nodes_read(json_object_get(document, "nodes"), &c->nodes, &ignored);
    log_warning("%s; %s", why->message,
                knows ? "jobs will wait for it"
                      : "its size is not known, so until the next start the queue has no limit and "
                        "no accelerators; executor.nodes can give them");
    json_decref(document);
}

static bool survey(struct clerk *c, struct err *err)
{
    struct nodes found = {0};
    unlock(c);
    bool ok = c->cluster->survey(c->cluster, &found.shapes, &found.count, err) &&
              (found.count || err_set(err, ERR_UNAVAILABLE, "the cluster lists no node for jobs"));
    if (ok)
        keep_nodes(c, &found);
    lock(c);
    free(ok ? c->nodes.shapes : found.shapes);
    if (ok)
        c->nodes = found;
    c->survey_due = clock_seconds() + (ok ? SURVEY_SECONDS : SURVEY_RETRY_SECONDS);
    return ok;
}

static bool needs_placing(const struct remote_gang *g)
{
    return g->order && !g->is_placed && !g->is_launched && !g->is_stopped;
}

static void put_off(struct clerk *c, struct remote_gang *g, const struct err *why)
{
    g->due = clock_seconds() + RETRY_SECONDS;
    gang_tell_wait(c->gangs, g, why->message);
}

/* Once the cluster has failed to answer, it is not asked about the others in this round. */
static void place_gangs(struct clerk *c)
{
    struct err err = {0};
    for (struct remote_gang *g = TAILQ_FIRST(&c->gangs->all); g; g = TAILQ_NEXT(g, siblings)) {
        if (!needs_placing(g) || clock_seconds() < g->due)
            continue;
        if (err.code != ERR_UNAVAILABLE) {
            bool ok = gang_grant_lease(c->gangs, g, &err);
            unlock(c);
            ok = ok && c->cluster->place(c->cluster, g->order, &err);
            lock(c);
            if ((g->is_placed = ok))
                err.code = 0;
        }
        if (g->is_placed) {
            g->place_time = clock_seconds();
            gang_tell_wait(c->gangs, g, "");
        } else if (may_pass(&err)) {
            put_off(c, g, &err);
        } else {
            g->is_stopped = true;
            seat_end(c->gangs, g, g->seats, END_NOT_STARTED, err.message);
        }
    }
}

static void forget(struct clerk *c, struct remote_gang *g)
{
    struct err err;
    gang_revoke_lease(c->gangs, g); /* in case its launch had made that again */
    unlock(c);
    if (!tree_remove(g->folder, &err))
        log_warning("%s", err.message);
    lock(c);
    TAILQ_REMOVE(&c->gangs->all, g, siblings);
    gang_free(g);
}

static void end_gangs(struct clerk *c)
{
    struct err err = {0};
    for (struct remote_gang *g = TAILQ_FIRST(&c->gangs->all), *next; g; g = next) {
        if (g->is_removed && !g->is_ended && g->due <= clock_seconds()) {
            gang_revoke_lease(c->gangs, g);
            bool ok = err.code != ERR_UNAVAILABLE;
            unlock(c);
            ok = ok && c->cluster->end(c->cluster, g->id, path_join(g->folder, CLUSTER_FOLDER).text,
                                       &err);
            lock(c);
            err.code = ok ? 0 : err.code;
            g->is_ended = ok;
            g->due = clock_seconds() + RETRY_SECONDS;
        }
        next = TAILQ_NEXT(g, siblings);
        if (g->is_ended && !g->users)
            forget(c, g);
    }
}

static void hold_pools(struct clerk *c)
{
    struct holdings *h = c->holdings;
    struct sighting *seen = NEW_ARRAY(struct sighting, h->count + 1);
    for (size_t i = 0; i < h->count; i++)
        seen[i] = (struct sighting){h->orders[i].id, .post = -1};
    h->users++;
    struct err err;
    unlock(c);
    bool ok = c->cluster->hold(c->cluster, h->orders, seen, h->count, &err);
    lock(c);
    for (size_t i = 0; i < h->count; i++) {
        struct sighting *known = &h->sightings[i];
        if (!ok) {
            seen[i].state = known->state;
            snprintf(seen[i].reason, sizeof seen[i].reason, "%.*s", (int)sizeof seen[i].reason - 1,
                     err.message);
        }
        if (seen[i].state != known->state || strcmp(seen[i].reason, known->reason) != 0)
            gangs_announce(c->gangs, "");
        *known = seen[i];
    }
    h->is_asked = true;
    holdings_release(h);
    free(seen);
}

static bool is_under_way(const struct remote_gang *g)
{
    return g->is_placed && !g->is_removed && g->seat_count;
}

static void look(struct clerk *c)
{
    struct arena arena = {0};
    size_t count = 0;
    struct remote_gang *g;
    TAILQ_FOREACH(g, &c->gangs->all, siblings)
        count += is_under_way(g);
    struct sighting *seen = arena_alloc(&arena, (count + 1) * sizeof *seen), *next = seen;
    TAILQ_FOREACH(g, &c->gangs->all, siblings)
        if (is_under_way(g))
            *next++ = (struct sighting){g->id, word_format(&arena, "%s/" CLUSTER_FOLDER, g->folder),
                                        .post = -1};
    struct err err;
    unlock(c);
    bool ok = !count || c->cluster->look(c->cluster, seen, count, &err);
    lock(c);
    c->answering_since = ok ? fmin(c->answering_since, clock_seconds()) : INFINITY;
    for (const struct sighting *s = seen; s < seen + count; s++) {
        if (!(g = gangs_find(c->gangs, s->id)))
            continue;
        if (ok)
            verdicts_take_sighting(c->gangs, g, s);
        else if (!g->is_launched)
            gang_tell_wait(c->gangs, g, err.message);
    }
    arena_fini(&arena);
}

/* If we were not running, as on a machine that was suspended, nobody could be heard. */
static void judge(struct clerk *c)
{
    double lost_seconds = (double)c->config->lost_seconds, now = clock_seconds();
    if (now - c->last_round > lost_seconds)
        c->answering_since = fmax(c->answering_since, now);
    c->last_round = now;
    struct remote_gang *g;
    TAILQ_FOREACH(g, &c->gangs->all, siblings)
        if (is_under_way(g))
            verdicts_judge_silence(c->gangs, g, c->config, c->answering_since);
}

static void do_round(struct clerk *c)
{
    bool looks = clock_seconds() >= c->look_due;
    if (c->holdings && (looks || !c->holdings->is_asked))
        hold_pools(c);
    place_gangs(c);
    end_gangs(c);
    if (looks) {
        look(c);
        c->look_due = clock_seconds() + LOOK_SECONDS;
    }
    judge(c);
    struct err ignored;
    if (!c->config->nodes && clock_seconds() >= c->survey_due)
        survey(c, &ignored);
}

static void run(void *argument)
{
    struct clerk *c = argument;
    struct pollfd events[] = {{c->thread.cancel_fd, POLLIN},
                              {c->gangs->clerk_fd, POLLIN},
                              {c->cluster->change_fd, POLLIN}};
    while (!events[0].revents) {
        lock(c);
        do_round(c);
        bool is_idle = TAILQ_EMPTY(&c->gangs->all);
        unlock(c);
        poll(events, COUNT_OF(events), (int)((is_idle ? LOOK_SECONDS : ROUND_SECONDS) * 1000));
        eventfd_read(c->gangs->clerk_fd, &(eventfd_t){0});
        if (events[2].revents && eventfd_read(c->cluster->change_fd, &(eventfd_t){0}) == 0)
            c->look_due = 0;
    }
    lock(c);
    end_gangs(c); /* an ephemeral server's home is about to go */
    unlock(c);
}

bool clerk_start(struct clerk *c, struct err *err)
{
    if (c->config->nodes && !nodes_read(c->config->nodes, &c->nodes, err))
        return err_wrap(err, "executor");
    lock(c);
    if (!c->config->nodes && !survey(c, err))
        recall_nodes(c, err);
    unlock(c);
    c->answering_since = INFINITY;
    errands_init(&c->thread);
    if (errands_start(&c->thread, "clerk", run, c))
        return true;
    clerk_stop(c);
    return err_set(err, ERR_RESOURCE_EXHAUSTED, "cannot start a thread");
}

void clerk_stop(struct clerk *c)
{
    errands_fini(&c->thread);
    holdings_release(c->holdings);
    free(c->nodes.shapes);
}
