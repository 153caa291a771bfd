/* `trainyard models upload`. */
#include <ctype.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/stop.h"
#include "cli/model_folder.h"
#include "cli/models.h"
#include "platform/registry/model_rules.h"
#include "platform/registry/testimony.h"

#define SLUG_BYTES 40

struct options {
    struct remote_options remote;
    const char *name, *region, *aliases, *description, *requirements;
    json_t *labels;
    bool keeps_default;

    const char *image, *predict_route, *health_route;
    json_t *env;
    size_t port;
    char **command;
};

static json_t *text_or_null(const char *text)
{
    return text ? json_of_slice(slice_of(text)) : NULL;
}

/* The name itself if it can be one. The same name always gives the same id, so that two first
 * uploads at once become two versions. */
static json_t *id_for(const char *name)
{
    struct err ignored;
    if (model_check_id(slice_of(name), &ignored))
        return json_string(name);
    char slug[SLUG_BYTES + 2] = "", *end = slug;
    for (const char *c = name; *c && end < slug + SLUG_BYTES; c++) {
        if (isascii(*c) && isalnum(*c))
            *end++ = (char)tolower(*c);
        else if (end > slug && end[-1] != '-')
            *end++ = '-';
    }
    if (end > slug && end[-1] != '-')
        *end = '-';
    return json_sprintf("%s%08x", slug, (unsigned)checksum_of(name, strlen(name)));
}

static json_t *container_of(const struct options *o, const char *image)
{
    json_t *command = json_array(), *env = json_array();
    for (char **word = o->command; *word; word++)
        json_array_append_new(command, text_or_null(*word));
    const char *name;
    json_t *value;
    json_object_foreach(o->env, name, value)
        json_array_append_new(env, json_pack("{ss sO}", "name", name, "value", value));
    return json_pack("{so so so so* so* so*}", "imageUri", text_or_null(image), "command", command,
                     "env", env, "predictRoute", text_or_null(o->predict_route), "healthRoute",
                     text_or_null(o->health_route), "ports",
                     o->port ? json_pack("[{si}]", "containerPort", (int)o->port) : NULL);
}

static json_t *model_of(const struct options *o, const char *name, const char *image)
{
    json_t *aliases = o->keeps_default ? json_array() : json_pack("[s]", "default");
    struct slice list = slice_of(o->aliases ? o->aliases : ""), alias;
    while (take_list_item(&list, &alias))
        json_array_append_new(aliases, json_of_slice(alias));
    return json_pack("{so so so so* sO*}", "displayName", text_or_null(name), "containerSpec",
                     container_of(o, image), "versionAliases", aliases, "versionDescription",
                     text_or_null(o->description), "labels", o->labels);
}

static bool choose_image(const struct options *o, const struct model_folder *folder,
                         const char *source, const char **image, struct err *err)
{
    const struct model_framework *framework = o->image ? NULL : model_folder_detect(folder, err);
    *image = framework ? framework->image : o->image;
    if (*image)
        return true;
    err_append(err, "; or say what serves it with --image");
    return err_wrap(err, "%s", source);
}

static bool add_packages(json_t *body, const char *path, struct err *err)
{
    if (!path)
        return true;
    struct buf text = BUF_WITH_LIMIT(REQUIREMENTS_MAX_BYTES);
    bool ok = file_read(path, &text, err);
    if (ok)
        json_object_set_new(body, "packages", requirements_pins(buf_slice(&text)));
    buf_fini(&text);
    return ok &&
           (json_object_size(json_object_get(body, "packages")) ||
            err_set(err, ERR_INVALID_ARGUMENT,
                    "%s pins no package with ==; `pip freeze` writes a file that does", path));
}

/* Says in the request which model gets the version, and gives that model's project and region. */
static bool aim(struct remote *r, const struct options *o, const char *name, json_t *request,
                struct path *location, struct err *err)
{
    json_t *parent = resource_client_find(r, "models", "model", name, err);
    if (!parent && err->code != ERR_NOT_FOUND)
        return false;
    const char *region = parent      ? resource_region(r, parent)
                         : o->region ? o->region
                                     : DEFAULT_REGION;
    *location = path_format("projects/%s/locations/%s",
                            parent ? resource_project(r, parent) : remote_escape(r, r->project),
                            remote_escape(r, region));
    if (parent)
        json_object_set(request, "parentModel", json_object_get(parent, "name"));
    else
        json_object_set_new(request, "modelId", id_for(name));
    json_decref(parent);
    return !o->region || strcmp(o->region, region) == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "the model \"%s\" is in %s; leave out --region, or choose another --name", name,
                   region);
}

static void announce(const struct options *o, const json_t *uploaded, const char *image)
{
    const char *model = json_get_string(uploaded, "model");
    const char *number = json_get_string(uploaded, "modelVersionId");
    if (o->remote.json) {
        command_print_json(json_pack("{so ss ss so}", "name", json_sprintf("%s@%s", model, number),
                                     "model", model, "versionId", number, "image",
                                     text_or_null(image)));
        return;
    }
    log_info("Uploaded version %s of %s, which the image %s serves. Next: trainyard endpoints "
             "deploy %s@%s",
             number, path_name(model), image, path_name(model), number);
    printf("%s@%s\n", path_name(model), number);
}

static json_t *upload(struct remote *r, const struct options *o, struct model_folder *folder,
                      const char *image, struct err *err)
{
    const char *name = o->name ? o->name : folder->title.text;
    json_t *model = model_of(o, name, image), *request = json_pack("{so}", "model", model);
    json_t *body = json_pack("{so sb}", "request", request, "join", true), *uploaded = NULL;
    struct path location;
    if (model_check(model, err) && add_packages(body, o->requirements, err) &&
        aim(r, o, name, request, &location, err) && model_folder_stage(folder, r, err)) {
        json_object_set_new(model, "artifactUri", text_or_null(folder->uri.text));
        json_object_set_new(body, "staged", json_boolean(folder->is_staged));
        json_t *operation = remote_ask(r, "POST", json_incref(body), err,
                                       "/trainyard/v1/%s/models:upload", location.text);
        uploaded = resource_client_wait(r, operation, NULL, err);
    }
    json_decref(body);
    return uploaded;
}

static json_t *upload_source(struct remote *r, const struct options *o, const char *source,
                             const char **image, struct err *err)
{
    struct model_folder folder = {0};
    bool ok =
        model_folder_open(&folder, r, source, err) && choose_image(o, &folder, source, image, err);
    json_t *uploaded = ok ? upload(r, o, &folder, *image, err) : NULL;
    model_folder_close(&folder);
    return uploaded;
}

json_t *models_upload(struct remote *r, const char *source, const char *name,
                      const char *description, struct err *err)
{
    const struct options o = {
        .name = name, .description = description, .command = (char *[]){NULL}};
    const char *image;
    return upload_source(r, &o, source, &image, err);
}

static enum exit_status run_parsed(const struct options *o, const char *source)
{
    struct err err;
    struct remote remote;
    const char *image = NULL;
    stop_catch_signals();
    json_t *uploaded = remote_open(&remote, &o->remote, &err)
                           ? upload_source(&remote, o, source, &image, &err)
                           : NULL;
    bool ok = uploaded != NULL;
    if (ok)
        announce(o, uploaded, image);
    json_decref(uploaded);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

static enum exit_status run(int argc, char **argv)
{
    struct options options = {.command = command_take_tail(&argc, argv)};
    struct operands operands;
    enum exit_status status = command_parse(&models_upload_command, argc, argv, &options, &operands)
                                  ? run_parsed(&options, operands.items[0])
                                  : EXIT_USAGE;
    json_decref(options.labels);
    json_decref(options.env);
    return status;
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag flags[] = {
    {"name", "NAME", "The model. By default, the folder's name.", FLAG_TEXT, OPTION(name)},
    {"alias", "A,B", "Names for this version, taken from any other that has them.", FLAG_TEXT,
     OPTION(aliases)},
    {"keep-default", NULL, "Do not make this version the default.", FLAG_SWITCH,
     OPTION(keeps_default)},
    {"label", "KEY=VALUE", "May be repeated.", FLAG_CUSTOM, OPTION(labels),
     .parse = flag_parse_pair},
    {"description", "TEXT", "What is new in this version.", FLAG_TEXT, OPTION(description)},
    {"requirements", "FILE",
     "The packages that it was trained with, as `pip freeze` lists them. By default, those of the "
     "job that wrote it, or a requirements.txt among its files.",
     FLAG_TEXT, OPTION(requirements)},
    {"region", "NAME", "For a new model; " DEFAULT_REGION " by default.", FLAG_TEXT,
     OPTION(region)},
    {0},
};

static const struct flag serving_flags[] = {
    {"image", "IMAGE", "By default, the one that suits the names of the files.", FLAG_TEXT,
     OPTION(image)},
    {"env", "NAME=VALUE", "May be repeated.", FLAG_CUSTOM, OPTION(env), .parse = flag_parse_pair},
    {"port", "N", "Where your own server listens; 8080 by default.", FLAG_SIZE, OPTION(port), 1,
     65535},
    {"predict-route", "PATH", "Where it takes predictions.", FLAG_TEXT, OPTION(predict_route)},
    {"health-route", "PATH", "Where it says that it is ready.", FLAG_TEXT, OPTION(health_route)},
    {0},
};

const struct command models_upload_command = {
    .name = "models upload",
    .synopsis = "DIR|FILE|URI [FLAGS] [-- COMMAND...]",
    .summary = "Add a model, or a new version of one",
    .description =
        "Copies a model into the registry, and prints MODEL@VERSION. The same name again adds a\n"
        "version, which becomes the default. It takes what `trainyard train` writes, and models "
        "of\n"
        "scikit-learn, XGBoost, TorchScript, TensorFlow and ONNX. For a server of your own, give\n"
        "--image and its COMMAND.\n",
    .examples = "  trainyard models upload churn\n"
                "  trainyard models upload gs://work/run-7/model --name churn --alias candidate\n",
    .groups = (const struct flag_group[]){{"Flags", flags},
                                          {"Serving", serving_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
    .takes_tail = true,
};
