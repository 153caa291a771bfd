/* A gang's record (draft.h) is in the cluster's folder, so that all are known from the start. Its
 * sruns' claims and output are in the gang's own. */
#include "platform/executor/slurm/sruns.h"

#include <dirent.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "platform/executor/launch.h"
#include "platform/executor/slurm/commands.h"
#include "platform/executor/slurm/draft.h"
#include "platform/executor/variables.h"
#include "runner/claim.h"
#include "runner/protocol.h"

#define RECORD_SUFFIX ".gang"
#define OUTPUT_MAX_BYTES (16 * MIB)
#define LINGER_SECONDS 3.0 /* for outposts to leave by themselves, so that Slurm says COMPLETED */
#define RETRY_SECONDS 10.0 /* for one that Slurm had no room to queue */

static const struct document_format record_format = {"trainyard-slurm-gang", 1};

struct srun {
    const char *id, *name, *unix_user; /* its gang's */
    json_t *gang, *record;
    struct path stem;
    const char *holder; /* or NULL */
    struct replica_status status;
    struct buf output;
    struct story story;
};

static struct path record_path(const struct slurm *s, const char *id)
{
    return path_format("%s/%s" RECORD_SUFFIX, s->setup.folder, id);
}

void sruns_load(struct slurm *s)
{
    DIR *listing = opendir(s->setup.folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct slice id = slice_of(entry->d_name);
        if (!slice_take_suffix(&id, SLICE(RECORD_SUFFIX)))
            continue;
        struct err err;
        json_t *record =
            document_load(&record_format, path_join(s->setup.folder, entry->d_name).text, &err);
        if (record)
            json_object_set_new(s->gangs, path_format("%.*s", (int)id.size, id.data).text, record);
        else
            log_warning("%s", err.message);
    }
    closedir(listing);
}

static size_t count_sruns(const json_t *gang)
{
    return json_array_size(json_object_get(gang, "sruns"));
}

uint64_t sruns_cpus_in(const struct slurm *s, const char *holder)
{
    uint64_t cpus = 0;
    const char *id;
    json_t *gang;
    json_object_foreach(s->gangs, id, gang)
        for (size_t i = 0; i < count_sruns(gang) && isinf(slurm_since(s, id)); i++) {
            const json_t *srun = json_array_get(json_object_get(gang, "sruns"), i);
            if (strcmp(json_get_string(srun, "holder"), holder) == 0)
                cpus += json_get_count(srun, "cpus");
        }
    return cpus;
}

static struct path file_of(const struct srun *r, const char *suffix)
{
    return path_format("%s%s", r->stem.text, suffix);
}

/* The claim is read first, since the output of one that has ended is whole. */
static void srun_open(struct srun *r, const struct slurm *s, const char *id, const char *folder,
                      size_t index)
{
    json_t *gang = json_object_get(s->gangs, id);
    *r = (struct srun){id,
                       json_get_string(gang, "name"),
                       json_get_string(gang, "user"),
                       gang,
                       json_array_get(json_object_get(gang, "sruns"), index),
                       path_format("%s/srun-%zu", folder, index),
                       .output = BUF_WITH_LIMIT(OUTPUT_MAX_BYTES)};
    r->holder = json_string_value(json_object_get(r->record, "holder"));
    struct err ignored;
    if (!claim_read(file_of(r, CLAIM_SUFFIX).text, &r->status, &ignored))
        r->status.phase = REPLICA_PREPARING;
    (void)!file_read(file_of(r, LOG_SUFFIX).text, &r->output, &ignored);
    r->story = reply_story(buf_slice(&r->output));
}

static bool srun_start(const struct slurm *s, const struct srun *r, struct err *err)
{
    struct arena arena = {0};
    struct slurm_command srun;
    int ticket = command_input(json_get_string(s->tickets, r->id), err);
    bool ok = ticket >= 0 && command_begin(&arena, &s->config, "srun", r->unix_user, &srun, err);
    if (ok) {
        words_add_strings(&arena, &srun.argv, json_object_get(r->record, "wishes"));
        words_add_strings(&arena, &srun.argv, json_object_get(r->record, "arguments"));
        ok = launch_attendant(r->stem.text, s->setup.runner, &srun.argv, &srun.env, ticket,
                              s->cluster.change_fd, err);
    }
    if (ticket >= 0)
        close(ticket);
    arena_fini(&arena);
    return ok;
}

static bool record_gang(struct slurm *s, const struct cluster_order *order, struct err *err)
{
    json_t *record = document_new(&record_format);
    bool ok = draft_gang(s, order, record, err) &&
              document_save(record, record_path(s, order->id).text, err);
    if (ok)
        json_object_set(s->gangs, order->id, record);
    json_decref(record);
    return ok;
}

bool sruns_place(struct slurm *s, const struct cluster_order *order, struct err *err)
{
    if (!json_object_get(s->gangs, order->id) &&
        ((s->listing.failure.code && !slurm_refresh(s, err)) || !record_gang(s, order, err)))
        return false;
    json_object_set_new(s->tickets, order->id, json_string(order->ticket));
    bool ok = folder_create(order->folder, err);
    for (size_t i = 0; ok && i < count_sruns(json_object_get(s->gangs, order->id)); i++) {
        struct srun r;
        srun_open(&r, s, order->id, order->folder, i);
        ok = r.status.phase != REPLICA_ABSENT || srun_start(s, &r, err);
        buf_fini(&r.output);
    }
    return ok;
}

static void start_again(struct slurm *s, struct srun *r, struct sighting *seen)
{
    struct err err;
    if (!json_object_get(s->tickets, r->id))
        return; /* `place` is about to be repeated */
    bool had_wishes = json_object_del(r->record, "wishes") == 0;
    unlink(file_of(r, LOG_SUFFIX).text);
    unlink(file_of(r, CLAIM_SUFFIX).text);
    if ((had_wishes && !document_save(r->gang, record_path(s, r->id).text, &err)) ||
        !srun_start(s, r, &err))
        sighting_set(seen, CLUSTER_WAITING, "%s", err.message);
}

static bool cancel(struct slurm *s, const struct srun *r, struct err *err)
{
    return slurm_cancel(s, r->name, r->unix_user, err);
}

/* Slurm may have taken a request whose answer was lost, so that is looked for first. */
static void retry(struct slurm *s, struct srun *r, struct sighting *seen)
{
    struct err why;
    command_explain(&r->story, &why);
    sighting_set(seen, CLUSTER_WAITING, "%s", why.message);
    double end_time = timestamp_on_clock(r->status.end_time_us);
    if (s->listing.failure.code ||
        s->listing.answer_time <
            end_time + (r->story.trouble == TROUBLE_UNREACHABLE ? 0 : RETRY_SECONDS))
        return;
    if (r->holder || squeue_find(&s->listing, r->name).phase == JOB_GONE)
        start_again(s, r, seen);
    else if (!cancel(s, r, &why))
        sighting_set(seen, CLUSTER_WAITING, "%s", why.message);
}

static void tell_loss(const struct srun *r, struct sighting *seen)
{
    const struct story *story = &r->story;
    struct slice words = story->last_words.size ? story->last_words : story->words;
    if (r->status.end == END_LOST)
        sighting_set(seen, CLUSTER_LOST, "its srun has gone, as after a restart of this machine");
    else if (story->last_words.size &&
             story->arrivals < json_array_size(json_object_get(r->record, "posts")))
        sighting_set(seen, CLUSTER_FAILED, "on its node, %.*s", (int)words.size, words.data);
    else if (words.size)
        sighting_set(seen, CLUSTER_LOST, "Slurm says %.*s", (int)words.size, words.data);
    else
        sighting_set(seen, CLUSTER_LOST, "its srun has ended");
    seen->is_out_of_memory = story->trouble == TROUBLE_MEMORY;
    const json_t *post = json_array_get(json_object_get(r->record, "posts"), (size_t)story->task);
    if (post && r->status.phase != REPLICA_ENDED)
        seen->post = (int)json_integer_value(post);
}

/* For one that has ended with no task begun. A step may have been sent to a node that is dead,
 * which Slurm takes minutes to notice. */
static void judge_false_start(struct slurm *s, struct srun *r, struct sighting *seen)
{
    enum trouble trouble = r->story.trouble;
    struct err why;
    if (trouble == TROUBLE_UNREACHABLE || trouble == TROUBLE_FULL ||
        (r->holder && trouble != TROUBLE_REFUSED)) {
        retry(s, r, seen);
    } else if (trouble == TROUBLE_REFUSED || (trouble <= TROUBLE_OTHER && !r->story.has_queued)) {
        command_explain(&r->story, &why);
        sighting_set(seen, CLUSTER_FAILED, "%s", why.message);
    } else {
        tell_loss(r, seen);
    }
}

/* An eviction is told once, and then that its outposts have gone. */
static void judge_ended(struct slurm *s, struct srun *r, struct sighting *seen)
{
    const struct story *story = &r->story;
    if (!story->arrivals && story->trouble != TROUBLE_UNREACHABLE &&
        json_array_size(json_object_get(r->record, "wishes"))) {
        start_again(s, r, seen);
    } else if (story->trouble == TROUBLE_EVICTED && isinf(slurm_since(s, r->name))) {
        slurm_mark(s, r->name);
        if (r->holder) { /* or the next attempt would be sent there too */
            squeue_doubt(&s->listing, r->holder);
            s->has_news = true;
        }
        sighting_set(seen, CLUSTER_EVICTING, "Slurm has ended its allocation");
    } else if (story->trouble == TROUBLE_EVICTED || story->arrivals || story->last_words.size ||
               r->status.end != END_EXITED) {
        tell_loss(r, seen);
    } else {
        judge_false_start(s, r, seen);
    }
}

static void judge_living(struct slurm *s, const struct srun *r, const struct job_line *job,
                         struct sighting *seen)
{
    if (r->story.task >= 0 && r->story.trouble != TROUBLE_EVICTED)
        tell_loss(r, seen);
    else if (r->story.arrivals)
        seen->state = CLUSTER_PLACED;
    else if (job->phase == JOB_PENDING)
        sighting_set_queued(seen, job);
    else if (job->phase == JOB_RUNNING)
        sighting_set(seen, CLUSTER_WAITING, "Slurm is starting it");
    else if (r->story.has_queued && !squeue_covers(&s->listing, r->name))
        s->has_news = true;
}

/* An srun may outlive a runner that was killed, and the gang then runs on. */
static void judge(struct slurm *s, struct srun *r, struct sighting *seen)
{
    struct job_line job = squeue_find(&s->listing, r->holder ? r->holder : r->name);
    double lead = json_get_number(r->gang, "grace_seconds") + s->config.margin_seconds;
    bool has_ended = r->status.phase == REPLICA_ENDED;
    bool may_live = !has_ended || r->status.end == END_LOST;
    if (r->status.phase == REPLICA_ABSENT)
        start_again(s, r, seen);
    else if (may_live && job.phase == JOB_SUSPENDED)
        sighting_set(seen, CLUSTER_EVICTING, "Slurm has suspended its allocation");
    else if (may_live && slurm_nears_limit(&job, lead))
        sighting_set(seen, CLUSTER_EVICTING, "its Slurm allocation is near its time limit");
    else if (has_ended)
        judge_ended(s, r, seen);
    else
        judge_living(s, r, &job, seen);
}

/* What matters more, of two things that are seen of one gang. */
static int weight_of(enum cluster_state state)
{
    return state == CLUSTER_WAITING  ? CLUSTER_PLACED
           : state == CLUSTER_PLACED ? CLUSTER_WAITING
                                     : (int)state;
}

static void look_at(struct slurm *s, struct sighting *sighting)
{
    for (size_t i = 0; i < count_sruns(json_object_get(s->gangs, sighting->id)); i++) {
        struct sighting seen = {sighting->id, sighting->folder, CLUSTER_WAITING, .post = -1};
        struct srun r;
        srun_open(&r, s, sighting->id, sighting->folder, i);
        judge(s, &r, &seen);
        if (seen.state == CLUSTER_LOST && seen.post < 0 && count_sruns(r.gang) > 1)
            seen.post =
                (int)json_integer_value(json_array_get(json_object_get(r.record, "posts"), 0));
        if (weight_of(seen.state) > weight_of(sighting->state))
            *sighting = seen;
        buf_fini(&r.output);
    }
}

bool sruns_look(struct slurm *s, struct sighting *sightings, size_t count, struct err *err)
{
    if (!slurm_refresh(s, err))
        return false;
    for (size_t i = 0; i < count; i++)
        look_at(s, &sightings[i]);
    return true;
}

/* srun gives its allocation back as it ends, but says nothing if slurmctld has missed that. */
static bool confirm_end(struct slurm *s, const struct srun *r, struct err *err)
{
    if (!slurm_refresh(s, err))
        return false;
    if (!squeue_covers(&s->listing, r->name) ||
        s->listing.answer_time < timestamp_on_clock(r->status.end_time_us))
        return err_set(err, ERR_RESOURCE_EXHAUSTED, "squeue has yet to be asked about it");
    if (squeue_find(&s->listing, r->name).phase == JOB_GONE)
        return true;
    return cancel(s, r, err) && err_set(err, ERR_RESOURCE_EXHAUSTED, "Slurm has yet to end it");
}

/* Under sudo, srun may be beyond our signals. */
static bool end_srun(struct slurm *s, const struct srun *r, struct err *err)
{
    if (r->status.phase == REPLICA_ABSENT)
        return true;
    if (r->status.phase == REPLICA_ENDED)
        return r->holder || confirm_end(s, r, err);
    launch_request_stop(file_of(r, STOP_SUFFIX).text, r->story.arrivals ? LINGER_SECONDS : 0);
    if (!r->holder && (!r->story.arrivals || slurm_since(s, r->id) > LINGER_SECONDS) &&
        !cancel(s, r, err))
        return false;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, "its srun has yet to end");
}

bool sruns_end(struct slurm *s, const char *id, const char *folder, struct err *err)
{
    const json_t *gang = json_object_get(s->gangs, id);
    if (gang && isinf(slurm_since(s, id)))
        slurm_mark(s, id);
    bool ok = true;
    for (size_t i = 0; i < count_sruns(gang); i++) {
        struct srun r;
        srun_open(&r, s, id, folder, i);
        ok &= end_srun(s, &r, err);
        buf_fini(&r.output);
    }
    if (!ok)
        return false;
    unlink(record_path(s, id).text);
    slurm_forget(s, json_get_string(gang, "name"));
    slurm_forget(s, id);
    json_object_del(s->tickets, id);
    json_object_del(s->gangs, id);
    return true;
}
