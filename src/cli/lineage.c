/* `trainyard lineage`. */
#include "cli/lineage.h"

#include "cli/facts.h"
#include "cli/model_client.h"

#define MAX_INDENT 40

struct options {
    struct remote_options remote;
    size_t hops;
};

static const char *const nouns[] = {"model",    "endpoint", "dataset",  "job", "batch",
                                    "training", "tuning",   "pipeline", NULL};
static const char *const collections[] = {"models",
                                          "endpoints",
                                          "datasets",
                                          "customJobs",
                                          "batchPredictionJobs",
                                          "trainingPipelines",
                                          "hyperparameterTuningJobs",
                                          "pipelineJobs"};

struct tree {
    struct grid grid;
    json_t *nodes;      /* by name */
    json_t *neighbours; /* for each name, a list of those one event further on */
    json_t *opened;     /* the names whose neighbours have been shown */
};

/* What one would type to look at it next. */
static const char *handle_of(const json_t *node)
{
    const char *resource = json_get_string(node, "resource");
    return *resource ? path_name(resource) : json_get_string(node, "uri");
}

static const char *remark_on(const json_t *node)
{
    const char *state = json_get_string(node, "state");
    if (json_is_true(json_object_get(node, "isDeleted")))
        return "deleted";
    if (strcmp(json_get_string(node, "kind"), "deployment") == 0)
        return strcmp(state, "RUNNING") == 0 ? "serving" : "undeployed";
    static const char *const told[][2] = {{"NEW", "waiting"},
                                          {"RUNNING", "running"},
                                          {"FAILED", "failed"},
                                          {"CANCELLED", "cancelled"},
                                          {"CACHED", "cached"}};
    for (size_t i = 0; i < COUNT_OF(told); i++)
        if (strcmp(state, told[i][0]) == 0)
            return told[i][1];
    return "";
}

static void add_row(struct grid *grid, const json_t *node, int depth, const char *remark)
{
    const char *kind = json_get_string(node, "kind"), *title = json_get_string(node, "displayName");
    const char *whole =
        json_get_string(json_array_get(json_object_get(node, "partOf"), 0), "displayName");
    grid_add(grid, "%*s%s %s", 2 * MIN(depth, MAX_INDENT), "", kind,
             strcmp(kind, title) ? title : "");
    grid_add(grid, "%s", handle_of(node));
    grid_add(grid, "%s", facts_local_time(node, "createTime").text);
    grid_add(grid, "%s%s%s%s", remark, *remark && *whole ? ", " : "", *whole ? "in " : "", whole);
}

static void add_branch(struct tree *tree, const char *name, int depth)
{
    const json_t *node = json_object_get(tree->nodes, name);
    const json_t *next = json_object_get(tree->neighbours, name);
    bool is_repeat = json_object_get(tree->opened, name) && json_array_size(next);
    add_row(&tree->grid, node, depth, is_repeat ? "as above" : remark_on(node));
    json_object_set(tree->opened, name, json_true());
    for (size_t i = 0; !is_repeat && i < json_array_size(next); i++)
        add_branch(tree, json_string_value(json_array_get(next, i)), depth + 1);
}

/* `near` and `far` are the ends of an edge, as seen from the thing itself. */
static void print_side(const json_t *lineage, const char *side, const char *title, const char *near,
                       const char *far)
{
    struct tree tree = {GRID("llll"), json_object(), json_object(), json_object()};
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(lineage, "nodes"), i, item) {
        if (json_get_count(item, "hops") && strcmp(json_get_string(item, "side"), side) != 0)
            continue;
        json_object_set(tree.nodes, json_get_string(item, "name"), item);
        json_object_set_new(tree.neighbours, json_get_string(item, "name"), json_array());
    }
    json_array_foreach(json_object_get(lineage, "edges"), i, item)
        if (json_object_get(tree.nodes, json_get_string(item, far)))
            json_array_append(json_object_get(tree.neighbours, json_get_string(item, near)),
                              json_object_get(item, far));
    json_array_foreach(json_object_get(lineage, "nodes"), i, item) {
        const char *name = json_get_string(item, "name");
        if (!json_get_count(item, "hops") && !json_object_get(tree.opened, name) &&
            json_array_size(json_object_get(tree.neighbours, name)))
            add_branch(&tree, name, 1);
    }
    printf("%s%s\n", title, tree.grid.cell_count ? "" : " nothing that was recorded");
    grid_print(&tree.grid, stdout);
    json_decref(tree.nodes);
    json_decref(tree.neighbours);
    json_decref(tree.opened);
}

/* A new string: what the server knows the thing by. */
static json_t *find_name(struct remote *r, unsigned noun, const char *word, struct err *err)
{
    bool is_model = strcmp(nouns[noun], "model") == 0;
    json_t *found = is_model ? model_client_get(r, word, err)
                             : resource_client_find(r, collections[noun], nouns[noun], word, err);
    json_t *name = found ? json_sprintf("%s%s%s", json_get_string(found, "name"),
                                        is_model ? "@" : "", json_get_string(found, "versionId"))
                         : NULL;
    json_decref(found);
    return name;
}

/* Takes `name`, which may be NULL. A full name says which project it is in. */
static json_t *ask(struct remote *r, json_t *name, size_t hops, struct err *err)
{
    if (!name)
        return NULL;
    struct slice rest = json_slice(name), project = slice_of(r->project);
    if (slice_take_prefix(&rest, SLICE("projects/")))
        project = slice_take_until(&rest, '/');
    json_t *lineage =
        remote_ask(r, "GET", NULL, err, "/trainyard/v1/projects/%s/lineage?of=%s&maxHops=%zu",
                   remote_escape(r, arena_copy(&r->arena, project).data),
                   remote_escape(r, json_string_value(name)), hops);
    json_decref(name);
    return lineage;
}

static enum exit_status run(int argc, char **argv)
{
    struct options options = {0};
    struct operands operands;
    if (!command_parse(&lineage_command, argc, argv, &options, &operands))
        return EXIT_USAGE;
    struct err err;
    unsigned noun = 0;
    const char *word = operands.items[operands.count - 1];
    if (operands.count == 2 && !flag_parse_choice(nouns, operands.items[0], &noun, &err))
        return command_misused(&lineage_command, err.message);
    if (operands.count == 1 && !strchr(word, '/'))
        return command_misused(&lineage_command, "say what it is, as in `lineage model churn`");

    struct remote r;
    json_t *lineage = NULL;
    if (remote_open(&r, &options.remote, &err))
        lineage = ask(&r,
                      operands.count == 2 ? find_name(&r, noun, word, &err)
                                          : json_of_slice(slice_of(word)),
                      options.hops, &err);
    remote_close(&r);
    if (!lineage)
        return command_failed(&err);
    if (options.remote.json) {
        command_print_json(lineage);
        return EXIT_DONE;
    }
    print_side(lineage, "upstream", "Upstream:", "to", "from");
    print_side(lineage, "downstream", "\nDownstream:", "from", "to");
    if (json_is_true(json_object_get(lineage, "isTruncated")))
        fputs("There is more than can be shown. Name something narrower, or give --hops.\n",
              stderr);
    json_decref(lineage);
    return EXIT_DONE;
}

static const struct flag flags[] = {
    {"hops", "N", "Follow at most N links each way. By default, all.", FLAG_SIZE,
     offsetof(struct options, hops), 1, 1e6},
    {0},
};

const struct command lineage_command = {
    .name = "lineage",
    .synopsis = "KIND NAME | gs://URI | FULL-NAME [FLAGS]",
    .summary = "Show where a thing came from, and what came of it",
    .description =
        "KIND is model, endpoint, dataset, job, batch, training, tuning or pipeline. NAME is\n"
        "an id or a display name, and a model's may end in @VERSION. A full name also\n"
        "finds what has been deleted.\n",
    .examples = "  trainyard lineage endpoint churn\n"
                "  trainyard lineage gs://data/customers.csv --json\n",
    .groups =
        (const struct flag_group[]){
            {"Lineage", flags}, {"Server", remote_flags, offsetof(struct options, remote)}, {0}},
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};
