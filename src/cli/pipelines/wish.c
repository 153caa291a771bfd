#include "cli/pipelines/wish.h"

#include "base/text.h"
#include "cli/storage.h"
#include "platform/control/kfp/parameter.h"
#include "platform/control/kfp/pipeline_job.h"

#define MAX_FILE_BYTES (8 * MIB) /* the server takes less, but a file has indents and comments */

const struct flag wish_flags[] = {
    {"root", "URI", "Where outputs go. By default the pipeline's own root, or PROJECT-staging.",
     FLAG_TEXT, PIPELINE_OPTION(root), .alias = "pipeline-root"},
    {"no-cache", NULL, "Run every step, whatever the cache holds.", FLAG_SWITCH,
     PIPELINE_OPTION(no_cache)},
    {"fail-fast", NULL, "Start no more steps once one has failed.", FLAG_SWITCH,
     PIPELINE_OPTION(fail_fast)},
    {"artifact", "NAME=ID", "An input artifact, by its id. May be repeated.", FLAG_CUSTOM,
     PIPELINE_OPTION(artifacts), .parse = flag_parse_pair},
    {"name", "TEXT", "By default, the pipeline's.", FLAG_TEXT, PIPELINE_OPTION(name)},
    {"label", "KEY=VALUE", "May be repeated.", FLAG_CUSTOM, PIPELINE_OPTION(labels),
     .parse = flag_parse_pair},
    {"service-account", "ADDRESS", "Whom the steps act as. By default, you.", FLAG_TEXT,
     PIPELINE_OPTION(service_account)},
    {"region", "NAME", DEFAULT_REGION " by default.", FLAG_TEXT, PIPELINE_OPTION(region)},
    {0},
};

/* The file holds a spec, or from older compilers a whole job. */
static json_t *load(const char *path, struct err *err)
{
    if (slice_ends_with(slice_of(path), SLICE(".py"))) {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "compile it first, with `kfp dsl compile --py %s --output pipeline.yaml`", path);
        return NULL;
    }
    struct buf text = BUF_WITH_LIMIT(MAX_FILE_BYTES);
    json_t *file = NULL;
    if (file_read(path, &text, err) && !(file = pipeline_job_parse_template(buf_slice(&text), err)))
        err_prefix(err, "%s", path);
    buf_fini(&text);
    if (!file)
        return NULL;
    json_t *job =
        json_object_get(file, "pipelineSpec") ? file : json_pack("{so}", "pipelineSpec", file);
    if (json_is_object(json_object_get(json_object_get(job, "pipelineSpec"), "root")))
        return job;
    json_decref(job);
    err_format(err, ERR_INVALID_ARGUMENT,
               "%s is not a pipeline as KFP 2 compiles one: it has no `root`", path);
    return NULL;
}

static json_t *member(json_t *object, const char *name)
{
    if (!json_is_object(json_object_get(object, name)))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

static bool refuse_unknown(json_t *definitions, struct slice name, struct err *err)
{
    struct nearest nearest = {.word = name};
    const char *known;
    json_t *definition;
    json_object_foreach(definitions, known, definition)
        nearest_offer(&nearest, slice_of(known));
    err_format(err, ERR_INVALID_ARGUMENT, "the pipeline has no parameter \"%s\"",
               text_shown(name).text);
    nearest_suggest(&nearest, err);
    return false;
}

static bool add_parameter(json_t *definitions, const char *pair, json_t *values, struct err *err)
{
    struct slice text = slice_of(pair), name = slice_take_until(&text, '=');
    if (!strchr(pair, '='))
        return err_set(err, ERR_INVALID_ARGUMENT, "give a parameter as NAME=VALUE, not \"%s\"",
                       text_shown(name).text);
    const json_t *definition = json_object_getn(definitions, name.data, name.size);
    if (!definition)
        return refuse_unknown(definitions, name, err);
    json_t *given = json_of_slice(text), *value = parameter_adapt(given, definition, err);
    json_decref(given);
    return json_object_setn_new(values, name.data, name.size, value) == 0 ||
           err_wrap(err, "the parameter %s", text_shown(name).text);
}

static bool add_inputs(const struct pipeline_call *call, const json_t *spec, json_t *config,
                       struct err *err)
{
    json_t *inputs = json_object_get(json_object_get(spec, "root"), "inputDefinitions"), *id;
    for (size_t i = 1; i < call->operands->count; i++)
        if (!add_parameter(json_object_get(inputs, "parameters"), call->operands->items[i],
                           member(config, "parameterValues"), err))
            return false;
    const char *name;
    json_object_foreach(call->options->artifacts, name, id)
        json_object_set(member(member(config, "inputArtifacts"), name), "artifactId", id);
    return true;
}

static bool choose_root(const struct pipeline_call *call, const json_t *spec, json_t *config,
                        struct err *err)
{
    const char *root = call->options->root;
    root = root ? root : json_get_string(spec, "defaultPipelineRoot");
    root = *root ? root : json_get_string(config, "gcsOutputDirectory");
    struct path bucket = storage_staging_bucket(call->remote);
    bool ok = *root || storage_fill_bucket(call->remote, bucket.text, NULL, err);
    json_object_set_new(config, "gcsOutputDirectory",
                        *root ? json_of_slice(slice_of(root))
                              : json_sprintf("gs://%s/pipelines", bucket.text));
    return ok;
}

static void switch_cache_off(const json_t *component)
{
    const char *name;
    json_t *task;
    json_object_foreach(json_object_get(json_object_get(component, "dag"), "tasks"), name, task)
        json_object_set_new(task, "cachingOptions", json_pack("{sb}", "enableCache", false));
}

static void apply_options(const struct pipeline_options *o, json_t *job)
{
    json_t *spec = json_object_get(job, "pipelineSpec"), *component;
    const char *name;
    if (o->no_cache) {
        switch_cache_off(json_object_get(spec, "root"));
        json_object_foreach(json_object_get(spec, "components"), name, component)
            switch_cache_off(component);
    }
    if (o->fail_fast)
        json_object_set_new(member(job, "runtimeConfig"), "failurePolicy",
                            json_string("PIPELINE_FAILURE_POLICY_FAIL_FAST"));
    if (o->labels)
        json_object_update(member(job, "labels"), o->labels);
    if (o->service_account)
        json_object_set_new(job, "serviceAccount", json_of_slice(slice_of(o->service_account)));
    if (o->name)
        json_object_set_new(job, "displayName", json_of_slice(slice_of(o->name)));
    else if (!json_object_get(job, "displayName"))
        json_object_set(job, "displayName",
                        json_object_get(json_object_get(spec, "pipelineInfo"), "name"));
}

json_t *wish_new_job(const struct pipeline_call *call, struct err *err)
{
    json_t *job = load(call->operands->items[0], err);
    if (!job)
        return NULL;
    json_t *spec = json_object_get(job, "pipelineSpec"), *config = member(job, "runtimeConfig");
    apply_options(call->options, job);
    if (add_inputs(call, spec, config, err) && choose_root(call, spec, config, err))
        return job;
    json_decref(job);
    return NULL;
}
