#include "platform/control/kfp/step/importer.h"

#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/placeholder.h"
#include "platform/control/kfp/step/value.h"
#include "platform/control/lineage/lineage.h"
#include "platform/control/metadata/metadata.h"

#define URI_MAX_BYTES 2048
#define MOST_CANDIDATES 100

/* The compiler also passes a constant as the parameter "uri", and only there is an f-string fit to
 * be filled. */
static const json_t *uri_of(const json_t *importer, const json_t *parameters)
{
    const json_t *source = json_object_get(importer, "artifactUri");
    const char *name = json_get_string(source, "runtimeParameter");
    const json_t *parameter = json_object_get(parameters, *name ? name : "uri");
    const json_t *constant = json_object_get(source, "constant");
    if (!constant)
        constant = json_object_get(json_object_get(source, "constantValue"), "stringValue");
    return !constant || (parameter && strstr(json_slice(constant).data, "{{")) ? parameter
                                                                               : constant;
}

static bool is_alike(const json_t *stored, const json_t *wanted)
{
    const json_t *metadata = json_object_get(stored, "metadata");
    const json_t *wanted_metadata = json_object_get(wanted, "metadata");
    return json_equal(json_object_get(stored, "uri"), json_object_get(wanted, "uri")) &&
           json_equal(json_object_get(stored, "schemaTitle"),
                      json_object_get(wanted, "schemaTitle")) &&
           (metadata ? json_equal(metadata, wanted_metadata) : !json_object_size(wanted_metadata));
}

/* A new reference, or NULL. */
static json_t *find_alike(struct txn *t, const struct step *s, const json_t *wanted)
{
    struct buf filter = BUF_WITH_LIMIT(8 * URI_MAX_BYTES);
    buf_add(&filter, SLICE("uri="));
    value_add_json(&filter, json_object_get(wanted, "uri"));
    struct metadata_name store = metadata_default_store(t, s->run);
    const struct metadata_query query = {store.text, METADATA_ARTIFACT, buf_string(&filter),
                                         .max_count = MOST_CANDIDATES};
    struct page page = {0};
    struct err ignored; /* a URI that no filter can spell is imported anew */
    json_t *found = NULL;
    if (metadata_list(t, &query, &page, &ignored))
        for (size_t i = 0; !found && i < json_array_size(page.items); i++)
            if (is_alike(json_array_get(page.items, i), wanted))
                found = json_incref(json_array_get(page.items, i));
    page_fini(&page);
    buf_fini(&filter);
    return found;
}

static json_t *new_artifact(const struct step *s, const json_t *importer, const json_t *parameters,
                            const char *name, struct err *err)
{
    const json_t *uri = uri_of(importer, parameters),
                 *type = json_object_get(importer, "typeSchema");
    if (json_string_length(uri) == 0 || json_string_length(uri) > URI_MAX_BYTES ||
        strlen(json_string_value(uri)) != json_string_length(uri)) {
        err_format(err, ERR_INVALID_ARGUMENT, "an importer's URI must be text of 1 to %d bytes",
                   URI_MAX_BYTES);
        return NULL;
    }
    const json_t *given = json_object_get(importer, "metadata");
    const struct placeholder_scope scope = {s->facts, parameters};
    json_t *metadata =
        json_is_object(given) ? placeholder_fill_value(&scope, given, true, err) : json_object();
    if (!metadata)
        return NULL;
    const char *title = json_get_string(type, "schemaTitle");
    json_t *artifact =
        json_pack("{ss sO ss sO* so}", "displayName", name, "uri", uri, "schemaTitle",
                  *title ? title : "system.Artifact", "schemaVersion",
                  json_object_get(type, "schemaVersion"), "metadata", value_tidy(metadata));
    json_decref(metadata);
    return artifact;
}

json_t *importer_run(struct txn *t, struct buckets *buckets, const struct step *s,
                     const json_t *inputs, struct err *err)
{
    const json_t *importer = json_object_get(s->executor, "importer");
    const char *declared = json_object_iter_key(
        json_object_iter(component_defines(s->component, "outputDefinitions", "artifacts")));
    const char *name = declared ? declared : "artifact";
    json_t *artifact = new_artifact(s, importer, json_object_get(inputs, "parameters"), name, err);
    if (!artifact)
        return NULL;
    json_t *alike =
        json_is_true(json_object_get(importer, "reimport")) ? NULL : find_alike(t, s, artifact);
    if (!alike)
        lineage_import(t, buckets, s->execution, json_get_string(artifact, "uri"));
    json_t *outputs =
        json_pack("{s{} s{s[O]}}", "parameters", "artifacts", name, alike ? alike : artifact);
    json_decref(alike);
    json_decref(artifact);
    return outputs;
}
