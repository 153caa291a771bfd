#include "platform/executor/plugin/plugin.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/mem.h"
#include "platform/executor/consult.h"
#include "platform/executor/local.h"
#include "platform/executor/remote/nodes.h"
#include "platform/executor/variables.h"

#define CALL_SECONDS 30.0
#define ANSWER_MAX_BYTES (16 * MIB)

struct plugin {
    struct cluster cluster; /* first, so that the seam's pointer is ours */
    const struct cluster_setup *setup;
    json_t *command;
    bool holds_pools;
};

static const struct field settings[] = {
    {"command", FIELD_TEXTS, offsetof(struct plugin, command), true},
    {"holds_pools", FIELD_SWITCH, offsetof(struct plugin, holds_pools)},
    {0},
};

static const char *const state_names[] = {
    [CLUSTER_UNKNOWN] = "unknown",   [CLUSTER_WAITING] = "waiting", [CLUSTER_PLACED] = "placed",
    [CLUSTER_EVICTING] = "evicting", [CLUSTER_LOST] = "lost",       [CLUSTER_FAILED] = "failed"};

static bool run(const struct plugin *p, const char *verb, const json_t *request, struct buf *answer,
                struct err *err)
{
    struct arena arena = {0};
    struct words args = {0};
    words_add_strings(&arena, &args, p->command);
    words_add(&arena, &args, verb);
    bool ok = consult(args.items, (const char *const *)environ, request, CALL_SECONDS, answer, err);
    arena_fini(&arena);
    return ok;
}

static bool check_answer(const json_t *answer, struct err *err)
{
    static const struct {
        const char *member, *lead;
        enum err_code code;
    } failures[] = {{"unreachable", "the cluster cannot be reached: ", ERR_UNAVAILABLE},
                    {"busy", "", ERR_RESOURCE_EXHAUSTED},
                    {"refused", "the cluster refuses it: ", ERR_FAILED_PRECONDITION}};
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (json_object_get(answer, failures[i].member))
            return err_set(err, failures[i].code, "%s%s", failures[i].lead,
                           json_get_string(answer, failures[i].member));
    return true;
}

/* Takes the request, and gives a new answer or NULL. */
static json_t *ask(struct cluster *c, const char *verb, json_t *request, struct err *err)
{
    const struct plugin *p = (struct plugin *)c;
    json_object_update_new(request, json_pack("{ss ss ss}", "site", p->setup->site_id, "program",
                                              p->setup->program, "own_folder", p->setup->folder));
    struct buf text = BUF_WITH_LIMIT(ANSWER_MAX_BYTES);
    bool has_run = run(p, verb, request, &text, err);
    json_t *answer = has_run ? json_loadb(buf_slice(&text).data, text.size, 0, NULL) : NULL;
    if (has_run && !json_is_object(answer))
        err_format(err, ERR_UNAVAILABLE, "it printed no JSON object");
    buf_fini(&text);
    json_decref(request);
    if (!json_is_object(answer)) {
        err->code = ERR_UNAVAILABLE;
        err_prefix(err, "the cluster's plugin failed to %s", verb);
    } else if (check_answer(answer, err)) {
        return answer;
    }
    json_decref(answer);
    return NULL;
}

static bool tell(struct cluster *c, const char *verb, json_t *request, struct err *err)
{
    json_t *answer = ask(c, verb, request, err);
    bool ok = answer;
    json_decref(answer);
    return ok;
}

static bool plugin_survey(struct cluster *c, struct node_shape **shapes, size_t *count,
                          struct err *err)
{
    struct nodes nodes = {0};
    json_t *answer = ask(c, "survey", json_object(), err);
    bool ok = answer && (nodes_read(json_object_get(answer, "nodes"), &nodes, err) ||
                         err_wrap(err, "the cluster's plugin"));
    json_decref(answer);
    *shapes = nodes.shapes;
    *count = nodes.count;
    return ok;
}

static json_t *new_order(const struct cluster_order *order)
{
    json_t *posts = json_array();
    for (const struct post *p = order->posts; p < order->posts + order->post_count; p++)
        json_array_append_new(posts,
                              json_pack("{sf so ss* ss* si}", "cpus", p->cpus, "memory_bytes",
                                        json_of_count(p->memory_bytes), "machine_type",
                                        p->machine_type, "accelerator", p->accelerator,
                                        "accelerator_count", (int)p->accelerator_count));
    return json_pack("{ss ss ss so ss* ss* ss* sf sf sb sb so* so*}", "id", order->id, "project",
                     order->project_id, "user", order->user, "posts", posts, "pool", order->pool,
                     "ticket", order->ticket, "folder", order->folder, "seconds", order->seconds,
                     "grace_seconds", order->grace_seconds, "is_service", order->is_service,
                     "is_spot", order->is_spot, "preferred_nodes",
                     json_deep_copy(order->preferred_nodes), "avoided_nodes",
                     json_deep_copy(order->avoided_nodes));
}

static bool plugin_place(struct cluster *c, const struct cluster_order *order, struct err *err)
{
    return tell(c, "place", new_order(order), err);
}

static bool take_sightings(json_t *answer, struct sighting *sightings, size_t count)
{
    for (struct sighting *s = sightings; answer && s < sightings + count; s++) {
        const json_t *said = json_object_get(json_object_get(answer, "states"), s->id);
        for (unsigned i = 0; i < COUNT_OF(state_names); i++)
            if (strcmp(json_get_string(said, "state"), state_names[i]) == 0)
                s->state = i;
        snprintf(s->reason, sizeof s->reason, "%s", json_get_string(said, "reason"));
        if (json_is_integer(json_object_get(said, "post")))
            s->post = (int)MIN(json_get_count(said, "post"), INT_MAX);
    }
    bool ok = answer;
    json_decref(answer);
    return ok;
}

static bool plugin_look(struct cluster *c, struct sighting *sightings, size_t count,
                        struct err *err)
{
    json_t *gangs = json_array();
    for (const struct sighting *s = sightings; s < sightings + count; s++)
        json_array_append_new(gangs, json_pack("{ss ss}", "id", s->id, "folder", s->folder));
    return take_sightings(ask(c, "look", json_pack("{so}", "gangs", gangs), err), sightings, count);
}

static bool plugin_end(struct cluster *c, const char *id, const char *folder, struct err *err)
{
    return tell(c, "end", json_pack("{ss ss}", "id", id, "folder", folder), err);
}

static bool plugin_hold(struct cluster *c, const struct cluster_order *pools,
                        struct sighting *sightings, size_t count, struct err *err)
{
    json_t *orders = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(orders, new_order(&pools[i]));
    return take_sightings(ask(c, "hold", json_pack("{so}", "pools", orders), err), sightings,
                          count);
}

static json_t *plugin_diagnose(struct cluster *c, const char *ticket)
{
    struct err err;
    json_t *findings = json_array(),
           *answer = ask(c, "diagnose", json_pack("{ss}", "ticket", ticket), &err);
    if (answer)
        json_array_extend(findings, json_object_get(answer, "findings"));
    else
        findings_add(findings, "nodes", "warning", err.message);
    json_decref(answer);
    return findings;
}

static void plugin_free(struct cluster *c)
{
    free(c);
}

static struct cluster *plugin_open(const struct cluster_setup *setup, struct err *err)
{
    struct plugin p = {.setup = setup};
    if (!fields_read(setup->section, settings, &p, err))
        return NULL;
    if (json_array_size(p.command) == 0) {
        err_format(err, ERR_INVALID_ARGUMENT, "\"command\" must list a program and its arguments");
        return NULL;
    }
    p.cluster = (struct cluster){plugin_free,
                                 plugin_survey,
                                 NULL,
                                 plugin_place,
                                 plugin_look,
                                 plugin_end,
                                 p.holds_pools ? plugin_hold : NULL,
                                 .change_fd = -1};
    struct plugin *kept = NEW(struct plugin);
    *kept = p;
    return &kept->cluster;
}

const struct cluster_kind plugin_cluster = {"plugin", plugin_open, plugin_diagnose};
