#include "platform/executor/slurm/slurm.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "platform/executor/slurm/checkup.h"
#include "platform/executor/slurm/commands.h"
#include "platform/executor/slurm/leases.h"
#include "platform/executor/slurm/sruns.h"

#define LEAST_POLL_SECONDS 1.0
#define CANCEL_AGAIN_SECONDS 15.0
#define STOCK_RETRY_SECONDS 60.0

static struct slurm *slurm_of(struct cluster *c)
{
    return (struct slurm *)c;
}

void sighting_set(struct sighting *s, enum cluster_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(s->reason, sizeof s->reason, format, arguments);
    va_end(arguments);
    s->state = state;
}

void sighting_set_queued(struct sighting *s, const struct job_line *job)
{
    if (job->reason.size && !slice_is_word(job->reason, "None"))
        sighting_set(s, CLUSTER_WAITING, "Slurm says %.*s", (int)job->reason.size,
                     job->reason.data);
    else
        sighting_set(s, CLUSTER_WAITING, "it is in Slurm's queue");
}

double slurm_since(const struct slurm *s, const char *name)
{
    const json_t *mark = json_object_get(s->marks, name);
    return mark ? clock_seconds() - json_real_value(mark) : INFINITY;
}

void slurm_mark(struct slurm *s, const char *name)
{
    json_object_set_new(s->marks, name, json_real(clock_seconds()));
}

static struct path cancellation_of(const char *name)
{
    return path_format("%s cancelled", name);
}

void slurm_forget(struct slurm *s, const char *name)
{
    json_object_del(s->marks, name);
    json_object_del(s->marks, cancellation_of(name).text);
}

bool slurm_has_cancelled(const struct slurm *s, const char *name)
{
    return isfinite(slurm_since(s, cancellation_of(name).text));
}

bool slurm_nears_limit(const struct job_line *job, double seconds)
{
    return job->phase == JOB_RUNNING && job->seconds_left <= fmin(seconds, job->limit_seconds / 2);
}

static void want(json_t *wanted, const json_t *record)
{
    json_object_set(wanted, json_get_string(record, "name"), json_object_get(record, "user"));
}

bool slurm_refresh(struct slurm *s, struct err *err)
{
    struct squeue *listing = &s->listing;
    double pause =
        s->has_news && !listing->failure.code ? LEAST_POLL_SECONDS : s->config.poll_seconds;
    if (listing->time == 0 || clock_seconds() >= listing->time + pause) {
        json_t *wanted = json_object(), *record;
        const char *id;
        json_object_foreach(s->gangs, id, record)
            want(wanted, record);
        for (size_t i = 0; i < json_array_size(s->holds); i++)
            want(wanted, json_array_get(s->holds, i));
        squeue_ask(listing, &s->config, wanted);
        s->has_news = false;
        json_decref(wanted);
    }
    *err = listing->failure;
    return !err->code;
}

bool slurm_take_stock(struct slurm *s, struct err *err)
{
    if (clock_seconds() < s->inventory.good_until || sinfo_ask(&s->inventory, &s->config, err))
        return true;
    if (s->inventory.count)
        s->inventory.good_until = clock_seconds() + STOCK_RETRY_SECONDS;
    return s->inventory.count;
}

bool slurm_cancel(struct slurm *s, const char *name, const char *unix_user, struct err *err)
{
    if (slurm_since(s, cancellation_of(name).text) < CANCEL_AGAIN_SECONDS)
        return true;
    if (s->listing.failure.code && !slurm_refresh(s, err))
        return false;
    struct arena arena = {0};
    struct slurm_command scancel;
    bool ok = command_begin(&arena, &s->config, "scancel", unix_user, &scancel, err);
    WORDS_ADD(&arena, &scancel.argv, "--quiet", word_format(&arena, "--name=%s", name),
              word_format(&arena, "--user=%s", unix_user));
    ok = ok && command_run(&scancel, NULL, err);
    if (ok) {
        slurm_mark(s, cancellation_of(name).text);
    } else if (err->code == ERR_UNAVAILABLE) { /* so that the others do not wait for it in turn */
        s->listing.failure = *err;
        s->listing.time = clock_seconds();
    }
    arena_fini(&arena);
    return ok;
}

static bool survey(struct cluster *c, struct node_shape **shapes, size_t *count, struct err *err)
{
    struct slurm *s = slurm_of(c);
    if (!sinfo_ask(&s->inventory, &s->config, err))
        return false;
    *shapes = sinfo_shapes(&s->inventory, &s->config, count);
    return true;
}

static bool check(struct cluster *c, const struct post *post, struct err *err)
{
    return slurm_rule_for(&slurm_of(c)->config, post, true, err);
}

static bool place(struct cluster *c, const struct cluster_order *order, struct err *err)
{
    return sruns_place(slurm_of(c), order, err);
}

static bool look(struct cluster *c, struct sighting *sightings, size_t count, struct err *err)
{
    return sruns_look(slurm_of(c), sightings, count, err);
}

static bool end(struct cluster *c, const char *id, const char *folder, struct err *err)
{
    return sruns_end(slurm_of(c), id, folder, err);
}

static bool hold(struct cluster *c, const struct cluster_order *pools, struct sighting *sightings,
                 size_t count, struct err *err)
{
    return leases_keep(slurm_of(c), pools, sightings, count, err);
}

static json_t *diagnose(struct cluster *c, const char *ticket)
{
    return slurm_checkup(slurm_of(c), ticket);
}

static void release(struct cluster *c)
{
    struct slurm *s = slurm_of(c);
    json_t *const owned[] = {s->gangs,
                             s->holds,
                             s->tickets,
                             s->marks,
                             s->refusals,
                             s->growing,
                             (json_t *)c->node_defaults};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
    close(c->change_fd);
    squeue_fini(&s->listing);
    sinfo_fini(&s->inventory);
    arena_fini(&s->arena);
    free(s);
}

static struct cluster *open_slurm(const struct cluster_setup *setup, struct err *err)
{
    struct slurm *s = NEW(struct slurm);
    s->cluster = (struct cluster){release,
                                  survey,
                                  check,
                                  place,
                                  look,
                                  end,
                                  hold,
                                  .change_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                                  .node_defaults = json_pack("{sb s{ss s[] s[]}}", "limits", false,
                                                             "containers", "engine", "apptainer",
                                                             "arguments", "run_arguments")};
    s->setup = *setup;
    s->gangs = json_object();
    s->holds = json_array();
    s->tickets = json_object();
    s->marks = json_object();
    s->refusals = json_object();
    s->growing = json_object();
    if (!slurm_config_read(&s->arena, setup->section, &s->config, err) || !leases_load(s, err)) {
        release(&s->cluster);
        return NULL;
    }
    sruns_load(s);
    return &s->cluster;
}

const struct cluster_kind slurm_cluster = {"slurm", open_slurm, diagnose};
