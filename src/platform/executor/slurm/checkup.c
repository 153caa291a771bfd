#include "platform/executor/slurm/checkup.h"

#include <stdlib.h>

#include "platform/executor/local.h"
#include "platform/executor/slurm/commands.h"
#include "platform/executor/slurm/request.h"

#define QUEUE_SECONDS 30
#define ANSWER_SECONDS 60
#define ANSWER_MAX_BYTES MIB

struct checkup {
    struct slurm *slurm;
    struct arena arena;
    const char *ticket;
    json_t *findings;
    const char *user, *unix_user; /* the first whose jobs can run */
};

static bool can_run_as(struct checkup *c, const char *user, struct err *err)
{
    const struct slurm_config *config = &c->slurm->config;
    const char *unix_user = slurm_unix_user_for(&c->arena, config, user, err);
    struct slurm_command srun;
    if (!unix_user || !command_begin(&c->arena, config, "srun", unix_user, &srun, err))
        return false;
    words_add(&c->arena, &srun.argv, "--version");
    if (!command_run(&srun, NULL, err))
        return false;
    if (!c->unix_user) {
        c->user = user;
        c->unix_user = unix_user;
    }
    return true;
}

static void check_users(struct checkup *c)
{
    const struct slurm_config *config = &c->slurm->config;
    struct err err;
    if (strcmp(config->unlisted_users, "server") == 0 && !can_run_as(c, "", &err))
        findings_add(c->findings, "Slurm: users", "failed", err.message);
    const char *user;
    json_t *entry;
    json_object_foreach(config->users, user, entry)
        if (!can_run_as(c, user, &err))
            findings_add(c->findings, word_format(&c->arena, "Slurm: user %s", user), "failed",
                         err.message);
    const char *own = getenv("USER");
    if (!c->unix_user && own && !can_run_as(c, own, &err))
        findings_add(c->findings, "Slurm: users", "warning",
                     word_format(&c->arena, "no node is checked, as %s", err.message));
}

static bool is_handed_out(const struct slurm_config *config, const struct node_line *node)
{
    for (size_t i = 0; i < config->rule_count; i++)
        if (sinfo_gpus(node, &config->rules[i]))
            return true;
    return false;
}

static void check_unused_gpus(struct checkup *c)
{
    const struct sinfo *inventory = &c->slurm->inventory;
    for (size_t i = 0; i < inventory->count; i++) {
        const struct node_line *node = &inventory->nodes[i];
        struct slice rest = node->resources, type;
        if (!reply_next_gpus(&rest, &type, &(unsigned){0}) ||
            is_handed_out(&c->slurm->config, node))
            continue;
        findings_add(c->findings, "Slurm: GPUs", "warning",
                     word_format(&c->arena,
                                 "%.*s has %.*s, which no job can ask for until an entry of "
                                 "executor.slurm.machines gives its accelerator",
                                 (int)node->name.size, node->name.data, (int)node->resources.size,
                                 node->resources.data));
        return;
    }
}

static bool has_nodes(const struct sinfo *inventory, const struct machine_rule *rule)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (sinfo_serves(&inventory->nodes[i], rule) &&
            (!rule->accelerator || sinfo_gpus(&inventory->nodes[i], rule)))
            return true;
    return false;
}

static json_t *ask_node(struct checkup *c, const struct machine_rule *rule, struct err *err)
{
    struct slurm_command srun;
    if (!command_begin(&c->arena, &c->slurm->config, "srun", c->unix_user, &srun, err))
        return NULL;
    struct part part = {
        {.accelerator_count = rule->accelerator != NULL}, rule, json_pack("[i]", 0)};
    struct request r = {c->slurm, &c->arena, srun.argv};
    request_terms(&r, rule, &(struct cluster_order){.user = c->user});
    request_size(&r, &part.post, rule);
    WORDS_ADD(r.arena, &r.words, word_format(r.arena, "--immediate=%d", QUEUE_SECONDS), "--time=2",
              "--job-name=trainyard-doctor");
    request_tasks(&r, &part, NULL);
    json_decref(part.posts);
    srun.argv = r.words;
    srun.input = c->ticket;
    srun.seconds = QUEUE_SECONDS + ANSWER_SECONDS;
    struct buf text = BUF_WITH_LIMIT(ANSWER_MAX_BYTES);
    json_t *answer = NULL;
    if (command_run(&srun, &text, err)) { /* a site's prolog may print too */
        const char *start = strstr(buf_string(&text), "[\n");
        answer = json_loads(start ? start : "", JSON_DISABLE_EOF_CHECK, NULL);
        err_format(err, ERR_FAILED_PRECONDITION, "its node's answer cannot be read");
    }
    buf_fini(&text);
    return answer;
}

static bool hands_out(const json_t *answer, const char *accelerator)
{
    for (size_t i = 0; i < json_array_size(answer); i++)
        if (slice_ends_with(json_slice(json_object_get(json_array_get(answer, i), "detail")),
                            slice_of(accelerator)))
            return true;
    return false;
}

/* What an earlier job has said of the same node is not repeated. */
static void add_news(json_t *findings, const json_t *answer)
{
    for (size_t i = 0; i < json_array_size(answer); i++) {
        size_t like = 0;
        while (like < json_array_size(findings) &&
               !json_equal(json_array_get(findings, like), json_array_get(answer, i)))
            like++;
        if (like == json_array_size(findings))
            json_array_append(findings, json_array_get(answer, i));
    }
}

static void check_rule(struct checkup *c, const struct machine_rule *rule, const char *check)
{
    if (!has_nodes(&c->slurm->inventory, rule)) {
        findings_add(c->findings, check, "failed",
                     word_format(&c->arena, "sinfo lists no node%s%s in the partition %s",
                                 rule->accelerator ? " with the GPU " : "",
                                 rule->gpu           ? rule->gpu
                                 : rule->accelerator ? "of any type"
                                                     : "",
                                 rule->partition ? rule->partition : "that is the default"));
        return;
    }
    struct err err;
    json_t *answer = ask_node(c, rule, &err);
    if (!answer && (strstr(err.message, "busy") || strstr(err.message, "Immediate")))
        findings_add(c->findings, check, "warning", "not checked, as no node came free in time");
    else if (!answer)
        findings_add(c->findings, check, "failed", err.message);
    else if (rule->accelerator && !hands_out(answer, rule->accelerator))
        findings_add(c->findings, check, "failed",
                     word_format(&c->arena,
                                 "Slurm gave it a GPU, but its node's driver shows no %s",
                                 rule->accelerator));
    else
        findings_add(c->findings, check, "ok", "a job ran there");
    add_news(c->findings, answer);
    json_decref(answer);
}

json_t *slurm_checkup(struct slurm *s, const char *ticket)
{
    struct checkup c = {s, .ticket = ticket, .findings = json_array()};
    struct err err;
    if (slurm_take_stock(s, &err)) { /* if not, the executor has said so */
        check_users(&c);
        check_unused_gpus(&c);
    }
    size_t last = s->config.rule_count - 1;
    if (c.unix_user)
        check_rule(&c, &s->config.rules[last], "Slurm");
    for (size_t i = 0; c.unix_user && i < last; i++)
        check_rule(&c, &s->config.rules[i], word_format(&c.arena, "Slurm: machines[%zu]", i));
    arena_fini(&c.arena);
    return c.findings;
}
