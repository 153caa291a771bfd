/* `trainyard jobs queue`. */
#include "base/log.h"
#include "cli/facts.h"
#include "cli/jobs.h"
#include "cli/remote.h"

struct options {
    struct remote_options remote;
    size_t limit;
};

static long long number_of(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void print_queue(const struct remote *r, const json_t *queue)
{
    const json_t *waiting = json_object_get(queue, "waiting");
    struct grid grid = GRID("rllrlll");
    if (json_array_size(waiting))
        grid_add_all(&grid,
                     (const char *[]){"PLACE", "ID", "KIND", "PRIORITY", "SINCE", "NAME", "WHY"});
    for (size_t i = 0; i < json_array_size(waiting); i++) {
        const json_t *entry = json_array_get(waiting, i);
        long long position = number_of(entry, "position"); /* 0 once a cluster has it */
        grid_add(&grid, "%s", position ? path_format("%lld", position).text : "-");
        grid_add(&grid, "%s", json_get_string(entry, "id"));
        grid_add(&grid, "%s", json_get_string(entry, "kind"));
        grid_add(&grid, "%lld", number_of(entry, "priority"));
        grid_add(&grid, "%s", facts_local_time(entry, "queueTime").text);
        grid_add(&grid, "%s", json_get_string(entry, "displayName"));
        grid_add(&grid, "%s", json_get_string(entry, "reason"));
    }
    grid_print(&grid, stdout);

    long long own = number_of(queue, "projectCount"), all = number_of(queue, "siteCount");
    if (own == 0)
        log_info("Nothing waits in the project %s.", r->project);
    if (own > (long long)json_array_size(waiting))
        log_info("These are the first of %lld; --limit shows more.", own);
    if (all > own)
        log_info("Other projects have %lld waiting.", all - own);
}

static enum exit_status run(int argc, char **argv)
{
    struct options o = {.limit = 50};
    struct operands operands;
    if (!command_parse(&jobs_queue_command, argc, argv, &o, &operands))
        return EXIT_USAGE;
    struct err err;
    struct remote r;
    json_t *queue = NULL;
    if (remote_open(&r, &o.remote, &err))
        queue = remote_ask(&r, "GET", NULL, &err, "/trainyard/v1/projects/%s/queue?limit=%zu",
                           remote_escape(&r, r.project), o.limit);
    bool ok = queue != NULL;
    if (ok && o.remote.json)
        command_print_json(json_incref(queue));
    else if (ok)
        print_queue(&r, queue);
    json_decref(queue);
    remote_close(&r);
    return ok ? EXIT_DONE : command_failed(&err);
}

static const struct flag flags[] = {
    {"limit", "N", "50 by default.", FLAG_SIZE, offsetof(struct options, limit), 1, 10000},
    {0},
};

const struct command jobs_queue_command = {
    .name = "jobs queue",
    .synopsis = "[FLAGS]",
    .summary = "Show what waits, in order, and why",
    .description =
        "Lists the project's waiting jobs and replicas, with their places in the site's queue.\n",
    .examples = "  trainyard jobs queue\n",
    .groups =
        (const struct flag_group[]){
            {"Flags", flags}, {"Server", remote_flags, offsetof(struct options, remote)}, {0}},
    .run = run,
};
