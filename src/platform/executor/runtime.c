#include "platform/executor/runtime.h"

#include "base/text.h"

#define MAX_VARIABLES 10000
#define MAX_WORD_BYTES (128 * KIB - 1) /* the most that Linux passes to a program in one string */

static bool check_word(struct slice text, size_t beside, const char *what, struct err *err)
{
    if (memchr(text.data, '\0', text.size))
        return err_set(err, ERR_INVALID_ARGUMENT, "%s holds a NUL character", what);
    return text.size + beside <= MAX_WORD_BYTES ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "%s is longer than the %zu bytes that a program can be given", what,
                   MAX_WORD_BYTES);
}

static bool check_words(const json_t *words, const char *what, struct err *err)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        if (!json_is_string(word))
            return err_set(err, ERR_INVALID_ARGUMENT, "%s is not a string", what);
        if (!check_word(json_slice(word), 0, what, err))
            return false;
    }
    return true;
}

static bool check_variables(const json_t *env, struct err *err)
{
    if (json_object_size(env) > MAX_VARIABLES)
        return err_set(err, ERR_INVALID_ARGUMENT, "there are more than %d variables",
                       MAX_VARIABLES);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" cannot be the name of a variable",
                           text_shown(slice_of(name)).text);
        if (!check_word(json_slice(value), strlen(name) + 1, "its value", err))
            return err_wrap(err, "variable %s", text_shown(slice_of(name)).text);
    }
    return true;
}

static bool check_object_uri(const char *uri, struct err *err)
{
    struct slice rest = slice_of(uri);
    bool ok = slice_take_prefix(&rest, SLICE("gs://")) && memchr(rest.data, '/', rest.size) &&
              !slice_ends_with(rest, SLICE("/"));
    while (ok && rest.size) {
        struct slice part = slice_take_until(&rest, '/');
        ok = part.size && !slice_equal(part, SLICE(".")) && !slice_equal(part, SLICE(".."));
    }
    return ok || err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not of the form gs://BUCKET/OBJECT",
                         text_shown(slice_of(uri)).text);
}

const json_t *probe_command(const json_t *probe)
{
    return json_object_get(json_object_get(probe, "exec"), "command");
}

static bool check_probe(const json_t *probe, const char *name, struct err *err)
{
    const json_t *command = probe_command(probe);
    if (json_object_get(probe, "exec") && !json_array_size(command))
        return err_set(err, ERR_INVALID_ARGUMENT, "%s.exec has no command", name);
    return check_words(command, "a word of its command", err) || err_wrap(err, "%s", name);
}

static bool check_fields(const struct replica_plan *r, struct err *err)
{
    if (!r->image || !*r->image)
        return err_set(err, ERR_INVALID_ARGUMENT, "no image is named");
    bool ok = check_words(r->command, "a word of the command", err) &&
              check_words(r->args, "an argument", err) &&
              check_words(r->package_uris, "a package's URI", err) &&
              check_variables(r->env, err) && check_probe(r->startup_probe, "startupProbe", err) &&
              check_probe(r->health_probe, "healthProbe", err) &&
              check_probe(r->liveness_probe, "livenessProbe", err) &&
              (!r->source_uri || check_object_uri(r->source_uri, err));
    for (size_t i = 0; ok && i < json_array_size(r->package_uris); i++)
        ok = check_object_uri(json_string_value(json_array_get(r->package_uris, i)), err);
    return ok;
}

static bool choose_for_image(struct arena *arena, const struct host *host, struct runtime *runtime,
                             struct err *err)
{
    const char *path = host->search_path, *wanted = runtime->image.python_version;
    struct interpreter *python = &runtime->python, exact;
    if (runtime->image.python) {
        if (!interpreter_find(arena, runtime->image.python, path, python, err))
            return false;
        interpreter_add_sites(arena, python, NULL, &runtime->sites);
        return true;
    }
    if (host->python.interpreter)
        return interpreter_find(arena, host->python.interpreter, path, python, err);
    bool has_usual = interpreter_find(arena, "python3", path, python, err);
    struct err ignored;
    if (!wanted || (has_usual && strcmp(python->version, wanted) == 0) ||
        !interpreter_find(arena, word_format(arena, "python%s", wanted), path, &exact, &ignored))
        return has_usual;
    *python = exact;
    return true;
}

static bool choose_for_host(struct arena *arena, const struct host *host, bool needs_python,
                            struct runtime *runtime, struct err *err)
{
    if (!interpreter_find(arena, "python3", host->search_path, &runtime->python, err)) {
        runtime->python = (struct interpreter){0};
        return !needs_python;
    }
    interpreter_add_sites(arena, &runtime->python, host->user_home, &runtime->sites);
    return true;
}

/* What stands for one of our own servers is no real image, and so is mapped under any runtime. */
static enum runtime_kind choose_kind(struct arena *arena, const struct local_settings *settings,
                                     const char *image, struct runtime *runtime)
{
    enum runtime_choice choice = settings->runtime;
    if (choice == RUNTIME_HOST)
        return RUNS_ON_HOST;
    bool may_map = choice == RUNTIME_AUTO || runtime->model_server ||
                   slice_starts_with(slice_of(image), SLICE(BUILT_IN_IMAGE "/"));
    return may_map && image_look_up(arena, settings->images, image, &runtime->image)
               ? RUNS_MAPPED
               : RUNS_IN_CONTAINER;
}

static bool choose_for_container(struct arena *arena, const struct host *host, const char *image,
                                 struct runtime *runtime, struct err *err)
{
    runtime->is_our_server = false; /* the image's ENTRYPOINT serves */
    if (host->engine.program)
        return engine_admit(arena, &host->engine, image, &runtime->reference, err);
    const char *why = host->engine.why_not.message;
    struct shown name = text_shown(slice_of(image));
    if (host->settings.runtime == RUNTIME_CONTAINER)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "the image %s needs a container, but %s; with --runtime auto the server "
                       "would try the image map first",
                       name.text, why);
    return err_set(
        err, ERR_UNIMPLEMENTED,
        "the image %s is not in the image map, so it needs a container, but %s; or add it "
        "under `images` in config.yaml, use python:3 or one of Google's prebuilt images, "
        "or start the server with --runtime host",
        name.text, why);
}

bool runtime_foresee(struct arena *arena, const struct local_settings *settings,
                     const struct replica_plan *replica, struct runtime *runtime, struct err *err)
{
    *runtime = (struct runtime){RUNS_BUILT_IN};
    if (!check_fields(replica, err))
        return false;
    bool needs_python = replica->python_module || json_array_size(replica->package_uris);
    bool has_command = replica->python_module || json_array_size(replica->command);
    if (replica->http_port && !has_command)
        runtime->model_server = image_model_server(replica->image);
    runtime->is_our_server = replica->http_port && !has_command;
    if (image_is_built_in(replica->image))
        return !needs_python ||
               err_set(err, ERR_INVALID_ARGUMENT,
                       "the image " BUILT_IN_IMAGE
                       " has no Python; run a Python package on an image such as python:3");

    struct shown image = text_shown(slice_of(replica->image));
    runtime->kind = choose_kind(arena, settings, replica->image, runtime);
    if (runtime->kind == RUNS_IN_CONTAINER)
        return true;
    if (replica->only_pulls) {
        *runtime = (struct runtime){RUNS_BUILT_IN}; /* there is nothing to pull */
        return true;
    }
    if (!has_command && !runtime->model_server)
        return err_set(
            err, ERR_INVALID_ARGUMENT,
            "a command is needed: the image %s runs on the host, where its ENTRYPOINT is not known",
            image.text);
    return true;
}

bool runtime_choose(struct arena *arena, const struct host *host,
                    const struct replica_plan *replica, struct runtime *runtime, struct err *err)
{
    if (!runtime_foresee(arena, &host->settings, replica, runtime, err))
        return false;
    if (runtime->kind == RUNS_BUILT_IN)
        return true;
    if (runtime->kind == RUNS_IN_CONTAINER)
        return choose_for_container(arena, host, replica->image, runtime, err);
    bool needs_python = replica->python_module || json_array_size(replica->package_uris);
    return runtime->kind == RUNS_MAPPED
               ? choose_for_image(arena, host, runtime, err)
               : choose_for_host(arena, host, needs_python || runtime->model_server, runtime, err);
}
