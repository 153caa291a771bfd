#include "platform/executor/remote/outfit.h"

#include <stdio.h>

#include "platform/executor/paths.h"
#include "platform/executor/remote/nodes.h"

/* No gang can have these names. */
#define KEY_FILE ".key"
#define KIND_FOLDER ".%s"

static bool open_cluster(struct outfit *o, struct err *err)
{
    const struct cluster_kind *kind = o->config.kind;
    struct programs programs;
    if (!programs_find(&o->arena, &programs, err))
        return false;
    o->setup = (struct cluster_setup){
        .section = o->config.section,
        .folder = word_format(&o->arena, "%s/" KIND_FOLDER, o->folder, kind->name),
        .site_id = word_format(&o->arena, "%.12s", link_key_derive(&o->key, "the site's id").text),
        .program = programs.program,
        .runner = programs.runner,
        .address = word_format(&o->arena, "%s", host_port_format(&o->config.address).text),
    };
    return folder_create(o->setup.folder, err) &&
           ((o->cluster = kind->open(&o->setup, err)) || err_wrap(err, "executor.%s", kind->name));
}

static bool foresee_nodes(struct outfit *o, const struct local_settings *local, struct err *err)
{
    struct node_config node;
    if (!(o->node = node_config_merge(local, o->cluster, &o->config)))
        return err_set(err, ERR_INVALID_ARGUMENT, "the path of the buckets is not UTF-8");
    if (!node_config_read(o->node, &node, err))
        return err_wrap(err, "executor.node");
    o->outlook.settings = node_config_settings(&node);
    return host_check_sections(&o->outlook.settings, err) &&
           (engine_find(&o->arena, node.containers, "", &o->outlook.engine, err) ||
            err_wrap(err, "containers"));
}

bool outfit_init(struct outfit *o, const struct remote_settings *settings, struct err *err)
{
    *o = (struct outfit){0};
    return executor_config_read(settings->section, &o->config, err) &&
           folder_create(settings->folder, err) &&
           ((o->folder = path_real(&o->arena, settings->folder)) ||
            err_system(err, "cannot find %s", settings->folder)) &&
           link_key_open(path_join(o->folder, KEY_FILE).text, &o->key, err) &&
           open_cluster(o, err) && foresee_nodes(o, settings->local, err);
}

void outfit_fini(struct outfit *o)
{
    if (o->cluster)
        o->cluster->free(o->cluster);
    json_decref(o->node);
    arena_fini(&o->arena);
}

struct ticket_text outfit_ticket(const struct outfit *o, const char *gang, unsigned port_count)
{
    struct ticket ticket = {o->config.address, .port_count = port_count,
                            .key = link_key_derive(&o->key, gang)};
    snprintf(ticket.gang, sizeof ticket.gang, "%s", gang);
    return ticket_format(&ticket);
}

static void check_nodes(struct outfit *o, json_t *findings)
{
    struct nodes nodes = {0};
    struct err err;
    if (o->cluster->survey(o->cluster, &nodes.shapes, &nodes.count, &err)) {
        struct capacity sum = nodes_capacity(&nodes);
        findings_add(findings, "cluster", nodes.count || o->config.nodes ? "ok" : "warning",
                     nodes.count ? path_format("%s has %.0f CPUs and %.0f GiB for jobs",
                                               o->config.kind->name, sum.cpus,
                                               (double)sum.memory_bytes / (double)GIB)
                                       .text
                                 : "it lists no node for jobs");
    } else {
        findings_add(findings, "cluster", "failed", err.message);
    }
    free(nodes.shapes);
}

json_t *remote_executor_diagnose(const struct remote_settings *settings)
{
    json_t *findings = json_array();
    struct outfit o;
    struct err err;
    if (outfit_init(&o, settings, &err)) {
        check_nodes(&o, findings);
        json_t *more =
            o.config.kind->diagnose
                ? o.config.kind->diagnose(o.cluster, outfit_ticket(&o, DOCTOR_GANG, 1).text)
                : NULL;
        json_array_extend(findings, more);
        json_decref(more);
    } else {
        findings_add(findings, "executor", "failed", err.message);
    }
    outfit_fini(&o);
    return findings;
}
