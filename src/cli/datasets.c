/* `trainyard datasets`, and its verbs for the server's Dataset resources. */
#include "cli/datasets.h"

#include "base/entropy.h"
#include "base/log.h"
#include "cli/facts.h"
#include "cli/resource_client.h"
#include "cli/storage.h"
#include "cli/storage_uris.h"
#include "storage/source.h"
#include "storage/transfer.h"

#define TABULAR_SCHEMA "gs://google-cloud-aiplatform/schema/dataset/metadata/tabular_1.0.0.yaml"

struct options {
    struct remote_options remote;
    const char *region, *filter;
    size_t limit;
    struct operands operands;
};

typedef bool dataset_verb(struct remote *r, const struct options *o, struct err *err);

static const struct command create_verb, list_verb, describe_verb, delete_verb;

static enum exit_status run_verb(const struct command *command, dataset_verb *verb, int argc,
                                 char **argv)
{
    struct options options = {.region = command == &create_verb ? DEFAULT_REGION : EVERY_REGION,
                              .limit = 50};
    if (!command_parse(command, argc, argv, &options, &options.operands))
        return EXIT_USAGE;
    struct err err;
    struct remote remote;
    bool ok = remote_open(&remote, &options.remote, &err) && verb(&remote, &options, &err);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

static const json_t *uris_of(const json_t *dataset)
{
    const json_t *config = json_object_get(json_object_get(dataset, "metadata"), "inputConfig");
    return json_object_get(json_object_get(config, "gcsSource"), "uri");
}

/* Each file gets a folder of its own, since two may have one name. */
static bool upload(struct remote *r, const char *data, const char *folder, json_t *uris,
                   struct err *err)
{
    struct path bucket = storage_staging_bucket(r);
    struct source source;
    struct uris sources;
    uris_init(&sources);
    bool ok = uris_open_source(&sources, data, &source, err) &&
              storage_fill_bucket(r, bucket.text, NULL, err);
    for (size_t i = 0; ok && i < source.count; i++) {
        const struct source_file *file = &source.files[i];
        struct path uri = path_format(URI_SCHEME "%s/datasets/%.12s/%zu/%s", bucket.text, folder,
                                      json_array_size(uris), path_name(file->name));
        ok = transfer(&STORE(r->client, r->url, r->project), &(struct item){file->path}, uri.text,
                      err);
        if (ok)
            log_info("Copied %s to %s", file->name, uri.text);
        json_array_append_new(uris, json_of_slice(slice_of(uri.text)));
    }
    source_close(&source);
    uris_fini(&sources);
    return ok;
}

static bool create(struct remote *r, const struct options *o, struct err *err)
{
    json_t *uris = json_array();
    json_t *wish = json_pack("{so ss s{s{s{so}}}}", "displayName",
                             json_of_slice(slice_of(o->operands.items[0])), "metadataSchemaUri",
                             TABULAR_SCHEMA, "metadata", "inputConfig", "gcsSource", "uri", uris);
    struct entropy_text folder = entropy_text();
    for (size_t i = 1; i < o->operands.count; i++) {
        const char *data = o->operands.items[i];
        if (storage_is_servers(data)) {
            json_array_append_new(uris, json_of_slice(slice_of(data)));
        } else if (!upload(r, data, folder.text, uris, err)) {
            json_decref(wish);
            return false;
        }
    }
    json_t *operation = remote_ask(r, "POST", wish, err, "/v1/projects/%s/locations/%s/datasets",
                                   remote_escape(r, r->project), remote_escape(r, o->region));
    if (!operation)
        return false;
    json_t *dataset = json_object_get(operation, "response");
    json_object_del(dataset, "@type");
    if (o->remote.json)
        command_print_json(json_incref(dataset));
    else
        puts(resource_id(dataset));
    json_decref(operation);
    return true;
}

static void print_list(const json_t *datasets)
{
    struct grid grid = GRID("llll");
    grid_add_all(&grid, (const char *[]){"ID", "CREATED", "NAME", "DATA"});
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i), *uris = uris_of(dataset);
        grid_add(&grid, "%s", resource_id(dataset));
        grid_add(&grid, "%s", facts_local_time(dataset, "createTime").text);
        grid_add(&grid, "%s", json_get_string(dataset, "displayName"));
        grid_add(&grid, "%s%s", uris ? json_string_value(json_array_get(uris, 0)) : "",
                 json_array_size(uris) > 1 ? " and more" : "");
    }
    grid_print(&grid, stdout);
}

static bool list(struct remote *r, const struct options *o, struct err *err)
{
    json_t *found =
        resource_client_list(r, "datasets", o->region, o->filter ? o->filter : "", o->limit, err);
    if (!found)
        return false;
    if (o->remote.json)
        command_print_json(json_pack("{sO}", "datasets", found));
    else if (json_array_size(found))
        print_list(found);
    else
        log_info("No datasets%s in the project %s", o->filter ? " match" : "", r->project);
    if (json_array_size(found) == o->limit && !o->remote.json)
        log_info("These are the newest %zu; --limit shows more.", o->limit);
    json_decref(found);
    return true;
}

static void print_one(const json_t *dataset)
{
    struct grid grid = GRID("ll");
    facts_add(&grid, "Name", json_get_string(dataset, "displayName"));
    facts_add(&grid, "Resource", json_get_string(dataset, "name"));
    facts_add(&grid, "Created", facts_local_time(dataset, "createTime").text);
    facts_add(&grid, "Description", json_get_string(dataset, "description"));
    facts_add_pairs(&grid, "Labels", json_object_get(dataset, "labels"), "=");
    const json_t *uris = uris_of(dataset);
    for (size_t i = 0; i < json_array_size(uris); i++)
        facts_add(&grid, i ? "" : "Data", json_string_value(json_array_get(uris, i)));
    grid_print(&grid, stdout);
}

static bool describe(struct remote *r, const struct options *o, struct err *err)
{
    json_t *dataset = resource_client_find(r, "datasets", "dataset", o->operands.items[0], err);
    if (!dataset)
        return false;
    if (o->remote.json)
        command_print_json(json_incref(dataset));
    else
        print_one(dataset);
    json_decref(dataset);
    return true;
}

static bool delete_dataset(struct remote *r, const struct options *o, struct err *err)
{
    json_t *dataset = resource_client_find(r, "datasets", "dataset", o->operands.items[0], err);
    const char *name = json_get_string(dataset, "name");
    json_t *answer = dataset ? remote_ask(r, "DELETE", NULL, err, "/v1/%s", name) : NULL;
    bool ok = answer != NULL;
    if (ok && o->remote.json)
        command_print_json(json_pack("{ss}", "name", name));
    else if (ok)
        log_info("Deleted the dataset %s. Its files stay.", resource_id(dataset));
    json_decref(answer);
    json_decref(dataset);
    return ok;
}

static enum exit_status run_create(int argc, char **argv)
{
    return run_verb(&create_verb, create, argc, argv);
}

static enum exit_status run_list(int argc, char **argv)
{
    return run_verb(&list_verb, list, argc, argv);
}

static enum exit_status run_describe(int argc, char **argv)
{
    return run_verb(&describe_verb, describe, argc, argv);
}

static enum exit_status run_delete(int argc, char **argv)
{
    return run_verb(&delete_verb, delete_dataset, argc, argv);
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag create_flags[] = {
    {"region", "NAME", DEFAULT_REGION " by default.", FLAG_TEXT, OPTION(region)},
    {0},
};

static const struct flag list_flags[] = {
    {"filter", "TEXT", "Such as labels.team=sales.", FLAG_TEXT, OPTION(filter)},
    {"region", "NAME", "By default, every region.", FLAG_TEXT, OPTION(region)},
    {"limit", "N", "50 by default.", FLAG_SIZE, OPTION(limit), 1, 1e9},
    {0},
};

static const struct flag_group server_alone[] = {{"Server", remote_flags, OPTION(remote)}, {0}};

static const struct command create_verb = {
    .name = "datasets create",
    .synopsis = "NAME DATA... [FLAGS]",
    .summary = "Register a table's files as a dataset",
    .description =
        "Prints the new dataset's id. A gs:// URI or pattern is kept as it is, and local\n"
        "files are first copied to the bucket PROJECT-staging.\n",
    .examples = "  trainyard datasets create customers customers.csv\n"
                "  trainyard datasets create sales 'gs://data/sales-*.csv'\n",
    .groups = (const struct flag_group[]){{"Flags", create_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 2,
    .most_operands = 1001,
    .run = run_create,
};

static const struct command list_verb = {
    .name = "datasets list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's datasets",
    .description = "Lists the project's datasets, newest first.\n",
    .examples = "  trainyard datasets list --filter labels.team=sales\n",
    .groups = (const struct flag_group[]){{"Flags", list_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .run = run_list,
};

static const struct command describe_verb = {
    .name = "datasets describe",
    .synopsis = "DATASET [FLAGS]",
    .summary = "Show a dataset and its files",
    .description = "DATASET is an id or a name. `trainyard inspect` shows what a file holds.\n",
    .examples = "  trainyard datasets describe customers\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_describe,
};

static const struct command delete_verb = {
    .name = "datasets delete",
    .synopsis = "DATASET [FLAGS]",
    .summary = "Delete a dataset",
    .description = "DATASET is an id or a name. Its files stay, and pipelines under way go on.\n",
    .examples = "  trainyard datasets delete customers\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_delete,
};

const struct command datasets_command = {
    .name = "datasets",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Register tables with the server, and split them",
    .description = "These are the same TabularDatasets that Google's SDK sees.\n",
    .examples = "  trainyard datasets create customers customers.csv\n"
                "  trainyard datasets split customers.csv --out sets\n",
    .verbs = (const struct command *const[]){&create_verb, &list_verb, &describe_verb, &delete_verb,
                                             &datasets_split_command, NULL},
};
