#include "platform/executor/slurm/request.h"

#include <inttypes.h>
#include <math.h>

#include "base/mem.h"
#include "platform/executor/variables.h"

#define PREPARATION_SECONDS 600 /* beyond a job's own timeout */
#define MOST_WARNING_SECONDS 65535

unsigned request_cpus(const struct post *post)
{
    return (unsigned)fmax(ceil(post->cpus - 1e-6), 1);
}

static bool is_like(const struct part *a, const struct part *b)
{
    return a->rule == b->rule && a->holder == b->holder &&
           request_cpus(&a->post) == request_cpus(&b->post) &&
           a->post.memory_bytes == b->post.memory_bytes &&
           a->post.accelerator_count == b->post.accelerator_count;
}

bool parts_add(struct parts *parts, const struct slurm_config *config, const struct post *post,
               size_t number, bool is_spot, const char *holder, struct err *err)
{
    struct part part = {*post, slurm_rule_for(config, post, is_spot, err), .holder = holder};
    if (!part.rule)
        return false;
    size_t i = 0;
    while (i < parts->count && !is_like(&parts->items[i], &part))
        i++;
    if (i == parts->count) {
        parts->count++;
        parts->items = mem_resize(parts->items, i, parts->count, sizeof part);
        part.posts = json_array();
        parts->items[i] = part;
    }
    json_array_append_new(parts->items[i].posts, json_of_count(number));
    return true;
}

static int compare_scarcity(const void *left, const void *right)
{
    const struct post *a = &((const struct part *)left)->post,
                      *b = &((const struct part *)right)->post;
    if (a->accelerator_count != b->accelerator_count)
        return a->accelerator_count > b->accelerator_count ? -1 : 1;
    if (a->memory_bytes != b->memory_bytes)
        return a->memory_bytes > b->memory_bytes ? -1 : 1;
    return (a->cpus < b->cpus) - (a->cpus > b->cpus);
}

/* The scarcest come first. Slurm gives a heterogeneous job's parts separate nodes, in their order,
 * and waits for ever if an early one has taken the only node that suits a later one. */
bool parts_of_order(struct parts *parts, const struct slurm_config *config,
                    const struct cluster_order *order, struct err *err)
{
    for (size_t i = 0; i < order->post_count; i++)
        if (!parts_add(parts, config, &order->posts[i], i, order->is_spot, NULL, err))
            return false;
    if (parts->count)
        qsort(parts->items, parts->count, sizeof *parts->items, compare_scarcity);
    return true;
}

bool parts_merge(struct parts *parts, struct err *err)
{
    struct part *first = parts->items;
    for (; parts->count > 1; parts->count--) {
        struct part *last = &parts->items[parts->count - 1];
        if (last->post.accelerator_count &&
            strcmp(last->post.accelerator, first->post.accelerator) != 0)
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "two kinds of accelerator need executor.slurm.heterogeneous");
        first->post.cpus = fmax(first->post.cpus, last->post.cpus);
        first->post.memory_bytes = MAX(first->post.memory_bytes, last->post.memory_bytes);
        json_array_extend(first->posts, last->posts);
        json_decref(last->posts);
    }
    return true;
}

void parts_fini(struct parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        json_decref(parts->items[i].posts);
    free(parts->items);
    *parts = (struct parts){0};
}

static void add(struct request *r, const char *option, const char *value)
{
    if (value)
        words_add(r->arena, &r->words, word_format(r->arena, "--%s=%s", option, value));
}

static void add_count(struct request *r, const char *option, uint64_t count)
{
    add(r, option, word_format(r->arena, "%" PRIu64, count));
}

static void add_each(struct request *r, const char *option, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++)
        add(r, option, json_string_value(json_array_get(values, i)));
}

/* Memory is by the CPU, as --mem is by the node, which tasks may or may not share. */
void request_size(struct request *r, const struct post *post, const struct machine_rule *rule)
{
    unsigned cpus = request_cpus(post);
    add_count(r, "cpus-per-task", cpus);
    if (post->memory_bytes && sinfo_counts_memory(&r->slurm->inventory, rule))
        add(r, "mem-per-cpu",
            word_format(r->arena, "%" PRIu64 "M", MAX(post->memory_bytes / MIB / cpus, 1)));
    if (post->accelerator_count)
        add(r, "gpus-per-task",
            word_format(r->arena, "%s%s%u", rule->gpu ? rule->gpu : "", rule->gpu ? ":" : "",
                        post->accelerator_count));
}

void request_terms(struct request *r, const struct machine_rule *rule,
                   const struct cluster_order *order)
{
    add(r, "partition", rule->partition);
    add(r, "qos", rule->qos);
    add(r, "constraint", rule->constraint);
    words_add_strings(r->arena, &r->words, rule->options);
    add(r, "account", slurm_account_for(&r->slurm->config, rule, order));
}

/* A short limit lets Slurm backfill a job. The signal is for when the server is away: while it is
 * up, it stops a gang before that comes. */
void request_time(struct request *r, const struct machine_rule *rule,
                  const struct cluster_order *order)
{
    double lead = order->grace_seconds + r->slurm->config.margin_seconds;
    double limit = sinfo_limit_seconds(&r->slurm->inventory, rule);
    double need = order->seconds > 0 ? order->seconds + lead + PREPARATION_SECONDS : INFINITY;
    if (rule->time_limit_minutes || need < limit)
        add_count(r, "time", (uint64_t)ceil(fmin(need, limit) / 60));
    if (order->grace_seconds > 0 && limit > 2 * lead)
        add(r, "signal",
            word_format(r->arena, "TERM@%.0f",
                        fmin(ceil(order->grace_seconds), MOST_WARNING_SECONDS)));
}

/* Each part of a heterogeneous job opens the input anew; of a shared one, only the first would get
 * the ticket. Unless it is told to bind them, Slurm 22.05 does not say which typed GPUs are whose.
 */
void request_tasks(struct request *r, const struct part *part, const char *posts)
{
    const struct slurm *s = r->slurm;
    add_count(r, "ntasks", json_array_size(part->posts));
    if (part->post.accelerator_count)
        add(r, "gpu-bind", word_format(r->arena, "per_task:%u", part->post.accelerator_count));
    WORDS_ADD(r->arena, &r->words, "--input=/dev/stdin", "--chdir=/", "--export=ALL", "--mpi=none",
              "--propagate=NONE", "--kill-on-bad-exit=0", "--wait=0",
              s->config.program ? s->config.program : s->setup.program, "slurm-task");
    add(r, "posts", posts);
    if (part->post.accelerator_count)
        words_add(r->arena, &r->words, "--has-gpus");
    add_each(r, "module", part->rule->modules);
    add_each(r, "mount", part->rule->mounts);
    add_each(r, "writable-mount", part->rule->writable_mounts);
}
