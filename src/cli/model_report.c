/* Models, versions and evaluations, for people. */
#include "base/number.h"
#include "cli/facts.h"
#include "cli/models.h"

#define MOST_FILES_SHOWN 20
#define FIGURE_DIGITS 4

static const char *image_of(const json_t *model)
{
    return json_get_string(json_object_get(model, "containerSpec"), "imageUri");
}

static const char *aliases_of(const json_t *model, struct buf *text)
{
    const json_t *aliases = json_object_get(model, "versionAliases");
    buf_clear(text);
    for (size_t i = 0; i < json_array_size(aliases); i++)
        buf_printf(text, "%s%s", i ? "," : "", json_string_value(json_array_get(aliases, i)));
    return buf_string(text);
}

uint64_t model_files_bytes(const json_t *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        bytes += json_get_count(json_array_get(files, i), "size");
    return bytes;
}

void model_report_list(const json_t *models)
{
    struct grid grid = GRID("llrll");
    grid_add_all(&grid, (const char *[]){"ID", "NAME", "DEFAULT", "IMAGE", "UPDATED"});
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        grid_add_all(&grid,
                     (const char *[]){resource_id(model), json_get_string(model, "displayName"),
                                      json_get_string(model, "versionId"), image_of(model),
                                      facts_local_time(model, "updateTime").text});
    }
    grid_print(&grid, stdout);
}

void model_report_versions(const json_t *versions)
{
    struct grid grid = GRID("rllrl");
    struct buf text = BUF_WITH_LIMIT(MIB);
    grid_add_all(&grid,
                 (const char *[]){"VERSION", "ALIASES", "CREATED", "DEPLOYED", "DESCRIPTION"});
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *version = json_array_get(versions, i);
        grid_add(&grid, "%s", json_get_string(version, "versionId"));
        grid_add(&grid, "%s", aliases_of(version, &text));
        grid_add(&grid, "%s", facts_local_time(version, "versionCreateTime").text);
        grid_add(&grid, "%zu", json_array_size(json_object_get(version, "deployedModels")));
        grid_add(&grid, "%s", json_get_string(version, "versionDescription"));
    }
    buf_fini(&text);
    grid_print(&grid, stdout);
}

static void describe_deployment(struct buf *out, const json_t *deployed)
{
    buf_printf(out, "endpoint %s, as %s\n", path_name(json_get_string(deployed, "endpoint")),
               json_get_string(deployed, "deployedModelId"));
}

static void describe_data(struct buf *out, const json_t *data)
{
    buf_printf(out, "%s", json_get_string(data, "uri"));
    if (json_object_get(data, "checksum"))
        buf_printf(out, "%s%s bytes, %s", json_object_get(data, "uri") ? ": " : "",
                   number_with_commas(json_get_count(data, "bytes")).text,
                   json_get_string(data, "checksum"));
    buf_add_char(out, '\n');
}

static void describe_file(struct buf *out, const json_t *file)
{
    buf_printf(out, "sha256:%.12s  %s (%s bytes)\n", json_get_string(file, "sha256"),
               json_get_string(file, "name"),
               number_with_commas(json_get_count(file, "size")).text);
}

static void add_lines(struct grid *grid, const char *title, const json_t *items, size_t most,
                      void (*describe)(struct buf *, const json_t *))
{
    struct buf text = BUF_WITH_LIMIT(16 * MIB);
    for (size_t i = 0; i < MIN(json_array_size(items), most); i++)
        describe(&text, json_array_get(items, i));
    if (json_array_size(items) > most)
        buf_printf(&text, "and %zu more, which --json shows\n", json_array_size(items) - most);
    facts_add(grid, title, buf_string(&text));
    buf_fini(&text);
}

void model_report_one(const json_t *model, const json_t *details)
{
    const json_t *provenance = json_object_get(details, "provenance");
    const char *source = json_get_string(model, "artifactUri"),
               *copy = json_get_string(details, "storageUri");
    struct grid grid = GRID("ll");
    struct buf text = BUF_WITH_LIMIT(MIB);
    facts_add(&grid, "Model", json_get_string(model, "displayName"));
    facts_add(&grid, "Name", json_get_string(details, "name"));
    facts_add(&grid, "Description", json_get_string(model, "description"));
    facts_add(&grid, "Version", json_get_string(model, "versionId"));
    facts_add(&grid, "About it", json_get_string(model, "versionDescription"));
    facts_add(&grid, "Aliases", aliases_of(model, &text));
    facts_add(&grid, "Created", facts_local_time(model, "versionCreateTime").text);
    facts_add_pairs(&grid, "Labels", json_object_get(model, "labels"), "=");
    facts_add(&grid, "Served by", image_of(model));
    add_lines(&grid, "Deployed", json_object_get(model, "deployedModels"), SIZE_MAX,
              describe_deployment);
    facts_add(&grid, "Copied from", strcmp(source, copy) == 0 ? "" : source);
    facts_add(&grid, "Kept at", copy);
    add_lines(&grid, "Files", json_object_get(details, "files"), MOST_FILES_SHOWN, describe_file);
    facts_add(&grid, "Pipeline", path_name(json_get_string(provenance, "pipeline")));
    facts_add(&grid, "Dataset", path_name(json_get_string(provenance, "dataset")));
    facts_add(&grid, "Job", path_name(json_get_string(provenance, "job")));
    add_lines(&grid, "Data", json_object_get(provenance, "data"), SIZE_MAX, describe_data);
    facts_add(&grid, "Trained in", json_get_string(provenance, "image"));
    facts_add(&grid, "Image digest", json_get_string(provenance, "imageDigest"));
    facts_add_pairs(&grid, "Packages", json_object_get(provenance, "packages"), "==");
    buf_fini(&text);
    grid_print(&grid, stdout);
}

/* Only single numbers: curves and matrices are left to --json. */
static void add_figures(struct grid *grid, json_t *figures)
{
    const char *name;
    json_t *value;
    json_object_foreach(figures, name, value) {
        double number = json_number_value(value);
        bool is_whole = number > -1e15 && number < 1e15 && number == (double)(int64_t)number;
        if (json_is_number(value))
            facts_add(grid, name, number_format(number, is_whole ? 15 : FIGURE_DIGITS).text);
    }
}

void model_report_evaluations(const json_t *evaluations)
{
    for (size_t i = 0; i < json_array_size(evaluations); i++) {
        const json_t *evaluation = json_array_get(evaluations, i);
        struct grid grid = GRID("ll");
        facts_add(&grid, "Evaluation", resource_id(evaluation));
        facts_add(&grid, "Name", json_get_string(evaluation, "displayName"));
        facts_add(&grid, "Created", facts_local_time(evaluation, "createTime").text);
        add_figures(&grid, json_object_get(evaluation, "metadata"));
        add_figures(&grid, json_object_get(evaluation, "metrics"));
        if (i)
            putchar('\n');
        grid_print(&grid, stdout);
    }
}
