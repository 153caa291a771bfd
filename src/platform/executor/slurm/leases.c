/* A record is {name, pool, user, kind, count, cpus, memory_bytes, accelerator, accelerator_count,
 * machine_type}. Its kind is a checksum of its Unix user and its options, but for their number. */
#include "platform/executor/slurm/leases.h"

#include <inttypes.h>
#include <math.h>

#include "base/checksum.h"
#include "base/entropy.h"
#include "base/file.h"
#include "base/log.h"
#include "platform/executor/slurm/commands.h"
#include "platform/executor/slurm/sruns.h"

#define DOUBT_SECONDS 60   /* for which a request that was not answered may still turn up */
#define EAGER_SECONDS 15   /* for which a new one is asked after at each look */
#define REFUSAL_SECONDS 30 /* before one that was refused is tried again */
#define SLEEPER "#!/bin/sh\nexec sleep 2147483647\n"

static const struct document_format leases_format = {"trainyard-slurm-holds", 1};

struct hold {
    json_t *record;
    const char *name;
    size_t count;
    struct job_line job;
    bool is_outgoing, is_idle, is_cancelled;
    bool is_wanted; /* otherwise it is given back */
};

/* What a pool wants of one kind. */
struct wish {
    const struct cluster_order *pool;
    const struct part *part;
    const char *unix_user, *kind;
    struct request request;
};

static struct path ledger_of(const struct slurm *s)
{
    return path_join(s->setup.folder, "holds.json");
}

bool leases_load(struct slurm *s, struct err *err)
{
    if (!file_exists(ledger_of(s).text))
        return true;
    json_t *document = document_load(&leases_format, ledger_of(s).text, err);
    json_array_extend(s->holds, json_object_get(document, "holds"));
    for (size_t i = 0; i < json_array_size(s->holds); i++)
        slurm_mark(s, json_get_string(json_array_get(s->holds, i), "name"));
    json_decref(document);
    return document;
}

static bool save(const struct slurm *s, struct err *err)
{
    json_t *document = document_new(&leases_format);
    json_object_set(document, "holds", s->holds);
    bool ok = document_save(document, ledger_of(s).text, err);
    json_decref(document);
    return ok;
}

static bool has(const struct hold *h, const char *member, const char *text)
{
    return strcmp(json_get_string(h->record, member), text ? text : "") == 0;
}

/* The list ends in one without a record. */
static struct hold *survey(const struct slurm *s, struct arena *arena)
{
    size_t count = json_array_size(s->holds);
    struct hold *holds = arena_alloc(arena, (count + 1) * sizeof *holds);
    for (size_t i = 0; i < count; i++) {
        struct hold *h = &holds[i];
        h->record = json_array_get(s->holds, i);
        h->name = json_get_string(h->record, "name");
        h->count = json_get_count(h->record, "count");
        h->job = squeue_find(&s->listing, h->name);
        bool is_in_doubt =
            !json_object_get(h->record, "is_known") && slurm_since(s, h->name) < DOUBT_SECONDS;
        if (h->job.phase != JOB_GONE)
            json_object_set_new(h->record, "is_known", json_true());
        else if (is_in_doubt || !squeue_covers(&s->listing, h->name))
            h->job.phase = JOB_PENDING;
        h->is_outgoing =
            slurm_nears_limit(&h->job, fmax(s->config.renew_seconds, s->config.margin_seconds));
        h->is_idle = sruns_cpus_in(s, h->name) == 0;
        h->is_cancelled = slurm_has_cancelled(s, h->name);
    }
    return holds;
}

static bool run_sbatch(struct wish *w, const char *name, size_t count, struct err *err)
{
    struct request *r = &w->request;
    struct slurm_command sbatch;
    if (!command_begin(r->arena, &r->slurm->config, "sbatch", w->unix_user, &sbatch, err))
        return false;
    request_time(r, w->part->rule, w->pool);
    words_add_each(r->arena, &sbatch.argv, r->words.items);
    WORDS_ADD(r->arena, &sbatch.argv, word_format(r->arena, "--job-name=%s", name),
              word_format(r->arena, "--ntasks=%zu", count), "--no-requeue", "--chdir=/",
              "--output=/dev/null");
    sbatch.input = SLEEPER;
    return command_run(&sbatch, NULL, err);
}

static bool ask_for(struct slurm *s, struct wish *w, size_t count, struct err *err)
{
    const json_t *refusal = json_object_get(s->refusals, w->kind);
    if (refusal && slurm_since(s, w->kind) < REFUSAL_SECONDS)
        return err_set(err, (enum err_code)json_get_count(refusal, "code"), "%s",
                       json_get_string(refusal, "message"));
    const struct post *post = &w->part->post;
    const char *name = word_format(w->request.arena, "ty-%s-%s-%.6s", s->setup.site_id, w->pool->id,
                                   entropy_text().text);
    json_t *record = json_pack(
        "{ss ss ss ss so si so ss* si ss*}", "name", name, "pool", w->pool->id, "user",
        w->unix_user, "kind", w->kind, "count", json_of_count(count), "cpus",
        (int)request_cpus(post), "memory_bytes", json_of_count(post->memory_bytes), "accelerator",
        post->accelerator_count ? post->accelerator : NULL, "accelerator_count",
        (int)post->accelerator_count, "machine_type", post->machine_type);
    json_array_append_new(s->holds, record);
    bool ok = save(s, err) && run_sbatch(w, name, count, err);
    slurm_mark(s, name);
    if (ok || !strstr(err->message, "timed out")) /* else Slurm may have taken it */
        json_object_set_new(record, "is_known", json_true());
    s->has_news = true;
    if (!ok) {
        slurm_mark(s, w->kind);
        json_object_set_new(s->refusals, w->kind,
                            json_pack("{si so}", "code", (int)err->code, "message",
                                      json_of_slice(slice_of(err->message))));
    }
    return ok;
}

static bool is_of(const struct hold *h, const struct wish *w)
{
    return h->job.phase != JOB_GONE && !h->is_cancelled && has(h, "pool", w->pool->id) &&
           has(h, "kind", w->kind);
}

/* The busy ones stay, and of the rest as many as are needed, the running ones first. Returns for
 * how many machines that provides. */
static size_t choose_lasting(struct hold *holds, const struct wish *w, size_t wanted)
{
    size_t kept = 0;
    for (int rank = 0; rank < 3; rank++)
        for (struct hold *h = holds; h->record; h++) {
            int own_rank = !h->is_idle ? 0 : h->job.phase == JOB_RUNNING ? 1 : 2;
            if (is_of(h, w) && !h->is_outgoing && own_rank == rank &&
                (!h->is_idle || kept + h->count <= wanted)) {
                h->is_wanted = true;
                kept += h->count;
            }
        }
    return kept;
}

/* Returns how many machines are ready, and otherwise says why in the sighting. */
static size_t count_ready(struct slurm *s, struct hold *holds, const struct wish *w,
                          struct sighting *sighting)
{
    size_t ready = 0, wanted = json_array_size(w->part->posts);
    for (struct hold *h = holds; h->record; h++)
        if (is_of(h, w) && h->is_wanted && h->job.phase == JOB_RUNNING) {
            ready += h->count;
        } else if (is_of(h, w) && h->is_wanted) {
            sighting_set_queued(sighting, &h->job);
            s->has_news |= slurm_since(s, h->name) < EAGER_SECONDS;
        }
    for (struct hold *h = holds; h->record && ready < wanted; h++)
        if (is_of(h, w) && h->is_outgoing &&
            !slurm_nears_limit(&h->job, s->config.margin_seconds)) {
            h->is_wanted = true;
            ready += h->count;
        }
    return ready;
}

static void report_failure(struct sighting *sighting, const struct err *why)
{
    bool may_pass = why->code == ERR_UNAVAILABLE || why->code == ERR_RESOURCE_EXHAUSTED;
    sighting_set(sighting, may_pass ? CLUSTER_WAITING : CLUSTER_FAILED, "%s", why->message);
}

static void keep_kind(struct slurm *s, struct hold *holds, struct wish *w, struct sighting *of_pool)
{
    struct request *r = &w->request;
    request_size(r, &w->part->post, w->part->rule);
    request_terms(r, w->part->rule, w->pool);
    const char *all =
        word_format(r->arena, "%s %s", w->unix_user, words_join(r->arena, &r->words, " "));
    w->kind = word_format(r->arena, "%016" PRIx64, checksum_of(all, strlen(all)));

    struct sighting sighting = {of_pool->id, .state = CLUSTER_WAITING, .post = -1};
    struct err why;
    size_t wanted = json_array_size(w->part->posts), kept = choose_lasting(holds, w, wanted);
    bool is_ready = count_ready(s, holds, w, &sighting) >= wanted;
    if (kept < wanted && !ask_for(s, w, wanted - kept, &why))
        report_failure(&sighting, &why);
    if (!is_ready && of_pool->state != CLUSTER_FAILED)
        *of_pool = sighting;
}

static void keep_pool(struct slurm *s, struct arena *arena, struct hold *holds,
                      const struct cluster_order *pool, struct sighting *sighting)
{
    struct err why;
    struct parts parts = {0};
    const char *unix_user = slurm_unix_user_for(arena, &s->config, pool->user, &why);
    sighting->state = CLUSTER_PLACED;
    if (unix_user && parts_of_order(&parts, &s->config, pool, &why)) {
        for (size_t i = 0; i < parts.count; i++)
            keep_kind(s, holds,
                      &(struct wish){pool, &parts.items[i], unix_user, .request = {s, arena}},
                      sighting);
    } else {
        report_failure(sighting, &why);
        for (struct hold *h = holds; h->record; h++) /* a mistake in the settings loses no nodes */
            h->is_wanted |= has(h, "pool", pool->id);
    }
    parts_fini(&parts);
}

static bool let_go(struct slurm *s, struct hold *holds, size_t count, struct err *err)
{
    size_t before = json_array_size(s->holds);
    for (size_t i = count; i-- > 0;) {
        const struct hold *h = &holds[i];
        struct err why;
        if (h->job.phase == JOB_GONE) {
            slurm_forget(s, h->name);
            json_array_remove(s->holds, i);
        } else if (!h->is_wanted && h->is_idle &&
                   !slurm_cancel(s, h->name, json_get_string(h->record, "user"), &why)) {
            log_warning("cannot give back %s: %s", h->name, why.message);
        }
    }
    return json_array_size(s->holds) == before || save(s, err);
}

bool leases_keep(struct slurm *s, const struct cluster_order *pools, struct sighting *sightings,
                 size_t count, struct err *err)
{
    json_object_clear(s->growing);
    for (size_t i = 0; i < count; i++)
        if (pools[i].may_grow)
            json_object_set_new(s->growing, pools[i].id, json_true());
    size_t known = json_array_size(s->holds);
    if (!count && !known)
        return true;
    if (!slurm_refresh(s, err) || !slurm_take_stock(s, err))
        return false;
    struct arena arena = {0};
    struct hold *holds = survey(s, &arena);
    for (size_t i = 0; i < count; i++)
        keep_pool(s, &arena, holds, &pools[i], &sightings[i]);
    bool ok = let_go(s, holds, known, err);
    arena_fini(&arena);
    return ok;
}

/* The part of one of its machines that the post would take. */
static struct post share_of(const struct hold *h, struct post post)
{
    post.cpus = fmin(post.cpus, json_get_number(h->record, "cpus"));
    post.memory_bytes = MIN(post.memory_bytes, json_get_count(h->record, "memory_bytes"));
    return post;
}

/* 0 if it will not do. `taken` is by the same gang's earlier posts. A pool that cannot grow is full
 * only until an ended gang's step has gone, and Slurm makes the next one wait for that. */
static int suitability(const struct slurm *s, const struct hold *h, const struct post *post,
                       uint64_t taken)
{
    struct post share = share_of(h, *post);
    uint64_t cpus = h->count * json_get_count(h->record, "cpus");
    bool is_its_type = has(h, "machine_type", post->machine_type);
    taken += request_cpus(&share);
    bool has_room = taken + sruns_cpus_in(s, h->name) <= cpus;
    bool may_grow = json_object_get(s->growing, json_get_string(h->record, "pool"));
    if (taken > cpus || (may_grow && !has_room) ||
        !has(h, "accelerator", post->accelerator_count ? post->accelerator : "") ||
        post->accelerator_count > json_get_count(h->record, "accelerator_count") ||
        (!is_its_type && (share.cpus < post->cpus || share.memory_bytes < post->memory_bytes)))
        return 0;
    return 1 + 4 * is_its_type + 2 * has_room + !h->is_outgoing;
}

static bool is_open_to(const struct slurm *s, const struct hold *h,
                       const struct cluster_order *order)
{
    return has(h, "pool", order->pool) && h->job.phase == JOB_RUNNING && !h->is_cancelled &&
           !slurm_nears_limit(&h->job, order->grace_seconds + s->config.margin_seconds);
}

static bool share_out(struct slurm *s, struct hold *holds, uint64_t *taken,
                      const struct cluster_order *order, struct parts *parts, struct err *err)
{
    for (size_t i = 0; i < order->post_count; i++) {
        const struct hold *best = NULL;
        int most = 0;
        for (const struct hold *h = holds; h->record; h++) {
            int score =
                is_open_to(s, h, order) ? suitability(s, h, &order->posts[i], taken[h - holds]) : 0;
            best = score > most ? h : best;
            most = MAX(most, score);
        }
        if (!best)
            return err_set(err, ERR_RESOURCE_EXHAUSTED,
                           "Slurm has yet to give its persistent resource the nodes");
        struct post share = share_of(best, order->posts[i]);
        taken[best - holds] += request_cpus(&share);
        if (!parts_add(parts, &s->config, &share, i, false, best->name, err))
            return false;
    }
    return true;
}

bool leases_share_out(struct slurm *s, const struct cluster_order *order, const char *unix_user,
                      struct parts *parts, struct err *err)
{
    struct arena arena = {0};
    struct hold *holds = survey(s, &arena);
    const struct hold *foreign = NULL;
    for (const struct hold *h = holds; h->record; h++)
        if (is_open_to(s, h, order) && !has(h, "user", unix_user))
            foreign = h;
    uint64_t *taken = arena_alloc(&arena, (json_array_size(s->holds) + 1) * sizeof *taken);
    bool ok = foreign ? err_set(err, ERR_FAILED_PRECONDITION,
                                "it would run as the Unix user %s, but its persistent resource is "
                                "held by %s, and Slurm lets nobody else into an allocation",
                                unix_user, json_get_string(foreign->record, "user"))
                      : share_out(s, holds, taken, order, parts, err);
    arena_fini(&arena);
    return ok;
}
