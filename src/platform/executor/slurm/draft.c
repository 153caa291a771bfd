#include "platform/executor/slurm/draft.h"

#include "platform/executor/slurm/leases.h"

static json_t *array_of(const struct words *words)
{
    json_t *array = json_array();
    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(array, json_string_nocheck(words->items[i]));
    return array;
}

static const char *list_of(struct arena *arena, const json_t *numbers)
{
    struct words texts = {0};
    for (size_t i = 0; i < json_array_size(numbers); i++)
        words_add(arena, &texts,
                  word_format(arena, "%.0f", json_number_value(json_array_get(numbers, i))));
    return words_join(arena, &texts, ",");
}

/* Slurm's names for up to `most` of those hosts, if the rule reaches them. */
static struct words nodes_among(const struct request *r, const json_t *hosts,
                                const struct machine_rule *rule, size_t most)
{
    struct words nodes = {0};
    for (size_t i = 0; i < json_array_size(hosts) && nodes.count < most; i++) {
        struct slice name =
            sinfo_node_named(&r->slurm->inventory, rule, json_slice(json_array_get(hosts, i)));
        if (name.size)
            words_add(r->arena, &nodes, arena_copy(r->arena, name).data);
    }
    return nodes;
}

/* Slurm knows no preference for nodes, so they are demanded, but only if they are free now. */
static struct words wishes_for(const struct request *r, const struct cluster_order *order,
                               const struct parts *parts)
{
    struct words wishes = {0}, nodes = nodes_among(r, order->preferred_nodes, parts->items->rule,
                                                   order->post_count);
    if (nodes.count && parts->count == 1)
        WORDS_ADD(r->arena, &wishes, "--immediate",
                  word_format(r->arena, "--nodelist=%s", words_join(r->arena, &nodes, ",")));
    return wishes;
}

static void avoid_nodes(struct request *r, const struct cluster_order *order,
                        const struct part *part)
{
    struct words nodes = nodes_among(r, order->avoided_nodes, part->rule, SIZE_MAX);
    if (nodes.count &&
        sinfo_room_for(&r->slurm->inventory, part->rule, &part->post, &nodes) >= order->post_count)
        words_add(r->arena, &r->words,
                  word_format(r->arena, "--exclude=%s", words_join(r->arena, &nodes, ",")));
}

static json_t *draft_allocation(struct request *r, const struct cluster_order *order,
                                const struct parts *parts, const char *name)
{
    json_t *posts = json_array();
    for (size_t i = 0; i < parts->count; i++)
        json_array_extend(posts, parts->items[i].posts);
    for (const struct part *part = parts->items; part < parts->items + parts->count; part++) {
        if (part > parts->items)
            words_add(r->arena, &r->words, ":");
        avoid_nodes(r, order, part); /* before the site's options, whose --exclude then counts */
        request_terms(r, part->rule, order);
        request_time(r, part->rule, order);
        request_size(r, &part->post, part->rule);
        words_add(r->arena, &r->words, word_format(r->arena, "--job-name=%s", name));
        request_tasks(r, part, list_of(r->arena, posts));
    }
    struct words wishes = wishes_for(r, order, parts);
    return json_pack("{so so so}", "arguments", array_of(&r->words), "posts", posts, "wishes",
                     array_of(&wishes));
}

static json_t *draft_step(struct request r, const struct part *part, const char *name)
{
    struct slice id = squeue_find(&r.slurm->listing, part->holder).id;
    size_t count = json_array_size(part->posts);
    WORDS_ADD(r.arena, &r.words, word_format(r.arena, "--jobid=%.*s", (int)id.size, id.data),
              word_format(r.arena, "--job-name=%s", name), "--exact",
              word_format(r.arena, "--nodes=1-%zu", count));
    request_size(&r, &part->post, part->rule);
    request_tasks(&r, part, list_of(r.arena, part->posts));
    return json_pack("{so sO ss so}", "arguments", array_of(&r.words), "posts", part->posts,
                     "holder", part->holder, "cpus",
                     json_of_count(count * request_cpus(&part->post)));
}

/* What a pool that may grow has no room for gets an allocation of its own. */
static bool divide(struct slurm *s, const struct cluster_order *order, const char *unix_user,
                   struct parts *parts, struct err *err)
{
    if (order->pool) {
        bool is_inside = leases_share_out(s, order, unix_user, parts, err);
        if (is_inside || err->code != ERR_RESOURCE_EXHAUSTED ||
            !json_object_get(s->growing, order->pool))
            return is_inside;
        parts_fini(parts);
    }
    return parts_of_order(parts, &s->config, order, err) &&
           (s->config.heterogeneous || parts_merge(parts, err));
}

bool draft_gang(struct slurm *s, const struct cluster_order *order, json_t *record, struct err *err)
{
    struct arena arena = {0};
    struct request request = {s, &arena};
    struct parts parts = {0};
    const char *name = word_format(&arena, "ty-%s-%s", s->setup.site_id, order->id),
               *unix_user = slurm_unix_user_for(&arena, &s->config, order->user, err);
    bool ok = unix_user && slurm_take_stock(s, err) && divide(s, order, unix_user, &parts, err);
    if (ok) {
        json_t *sruns = json_array();
        bool are_steps = parts.items->holder;
        if (!are_steps)
            json_array_append_new(sruns, draft_allocation(&request, order, &parts, name));
        for (size_t i = 0; are_steps && i < parts.count; i++)
            json_array_append_new(sruns, draft_step(request, &parts.items[i], name));
        json_object_update_new(record,
                               json_pack("{ss ss sf so}", "name", name, "user", unix_user,
                                         "grace_seconds", order->grace_seconds, "sruns", sruns));
    }
    parts_fini(&parts);
    arena_fini(&arena);
    return ok;
}
