#include <inttypes.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "platform/executor/kfp_preamble.h"
#include "platform/executor/planning.h"

#define ENVIRONMENT_FORMAT "1" /* changing it has every environment built afresh */
#define REQUIREMENTS_FILE "requirements.txt"
#define REQUIREMENTS_MAX_BYTES MIB

static uint64_t hash_of(struct arena *arena, const struct words *words)
{
    const char *text = words_join(arena, words, "\n");
    return checksum_of(text, strlen(text));
}

/* `own` is what else decides its contents, if the project has a say in them. */
static const char *environment_folder(struct planner *p, const char *own)
{
    const struct interpreter *python = &p->runtime.python;
    struct stat program = {0};
    stat(python->program, &program);
    struct words key = {0};
    WORDS_ADD(
        p->arena, &key, ENVIRONMENT_FORMAT, python->program,
        word_format(p->arena, "%jd %jd", (intmax_t)program.st_size, (intmax_t)program.st_mtime));
    words_add_each(p->arena, &key, p->runtime.sites.items);
    words_add_each(p->arena, &key, p->runtime.image.requirements.items);
    if (p->runtime.image.requirements.count ||
        p->plan->installs.count) /* otherwise no index is asked */
        words_add_each(p->arena, &key, p->host->pip.identity.items);
    if (own)
        words_add(p->arena, &key, own);
    /* Such a build runs a project's code. Its name, and not just a hash, keeps it from others. */
    return word_format(p->arena, "%s/%s-%016" PRIx64 "%s%s", p->places->environments,
                       python->version, hash_of(p->arena, &key), own ? "-" : "",
                       own ? p->places->project_id : "");
}

static bool has_pip(const struct words *sites)
{
    for (size_t i = 0; i < sites->count; i++)
        if (file_is_folder(path_join(sites->items[i], "pip").text))
            return true;
    return false;
}

/* The file, and those of the image's packages that it does not mention. */
static struct words beside_file(struct planner *p, const char *text, const struct words *usual)
{
    struct words list = {0};
    WORDS_ADD(p->arena, &list, "-r", REQUIREMENTS_FILE);
    for (size_t i = 0; i < usual->count && !strstr(text, "--hash"); i++) { /* all or none has one */
        struct slice name = slice_of(usual->items[i]);
        slice_take_suffix(&name, SLICE("-cpu"));
        if (!strcasestr(text, arena_copy(p->arena, name).data))
            words_add(p->arena, &list, usual->items[i]);
    }
    return list;
}

/* Whether a line could name another file of the model, which the text alone does not identify. */
static bool may_name_files(struct slice text)
{
    while (text.size) {
        struct slice line = slice_take_until(&text, '\n');
        line = slice_trim(slice_take_until(&line, '#'));
        if (line.size &&
            (strchr("-.", line.data[0]) || memchr(line.data, '/', line.size) ||
             slice_ends_with(line, SLICE(".whl")) || slice_ends_with(line, SLICE(".gz")) ||
             slice_ends_with(line, SLICE(".zip")) || memchr(line.data, 0, line.size)))
            return true;
    }
    return false;
}

static void prefer_file(struct planner *p, struct buf *text)
{
    struct run_plan *plan = p->plan;
    bool is_pinned = plan->fallback.count;
    struct words *list = is_pinned ? &plan->fallback : &plan->requirements;
    *list = beside_file(p, buf_string(text), list);
    if (is_pinned)
        plan->fallback_note = word_format(
            p->arena,
            "The image names %s, which cannot be had here, so the model's " REQUIREMENTS_FILE
            " is used.",
            p->runtime.image.pin);
    plan->build_folder = p->model_folder;
    plan->environment = environment_folder(
        p, word_format(p->arena, "%016" PRIx64 " %s", checksum_of(text->data, text->size),
                       may_name_files(buf_slice(text)) ? p->replica->model_folder : ""));
}

static bool consider_model(struct planner *p, struct err *err)
{
    if (!p->replica->model_folder || !p->runtime.image.takes_requirements_file)
        return true;
    struct path path = path_join(p->replica->model_folder, REQUIREMENTS_FILE);
    struct stat status;
    if (lstat(path.text, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return true;
    if ((size_t)status.st_size > REQUIREMENTS_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the model's " REQUIREMENTS_FILE " is over 1 MiB");
    struct buf text = BUF_WITH_LIMIT(2 * REQUIREMENTS_MAX_BYTES);
    bool ok = file_read(path.text, &text, err);
    if (ok)
        prefer_file(p, &text);
    buf_fini(&text);
    return ok;
}

/* Every job gets PIP_CERT from the server. */
static bool steers_pip(const json_t *env)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)env, name, value)
        if ((strncmp(name, "PIP_", 4) == 0 && strcmp(name, "PIP_CERT") != 0) ||
            strcmp(name, "PATH") == 0 || strcmp(name, "PYTHONPATH") == 0)
            return true;
    return false;
}

/* What a KFP component would install at every start is built once, if it is the same each time.
 * An image with packages of its own is left alone, as each set would need a copy of them all. */
static bool consider_component(struct planner *p)
{
    const json_t *command = p->replica->command;
    struct kfp_preamble preamble;
    if (p->runtime.image.requirements.count || json_array_size(command) <= KFP_PREAMBLE_WORDS ||
        !slice_equal(json_slice(json_array_get(command, 0)), SLICE("sh")) ||
        !slice_equal(json_slice(json_array_get(command, 1)), SLICE("-c")) ||
        !kfp_preamble_parse(p->arena, json_slice(json_array_get(command, 2)), &preamble) ||
        !preamble.pinned.count || steers_pip(p->replica->env))
        return false;
    p->plan->installs = preamble.pinned;
    p->plan->build_folder = word_format(p->arena, "%s/work", p->plan->job_folder);
    p->plan->environment = environment_folder(p, words_join(p->arena, &preamble.pinned, "\n"));
    p->words_done = preamble.is_all_pinned ? KFP_PREAMBLE_WORDS : 0;
    return true;
}

bool plan_python(struct planner *p, struct err *err)
{
    struct run_plan *plan = p->plan;
    plan->interpreter = p->runtime.python.program;
    plan->python_version = p->runtime.python.version;
    plan->sites = p->runtime.sites;
    if (p->runtime.kind != RUNS_MAPPED || consider_component(p) ||
        (!p->runtime.image.requirements.count && has_pip(&plan->sites)))
        return true;
    plan->environment = environment_folder(p, NULL);
    plan->requirements = p->runtime.image.requirements;
    plan->fallback = p->runtime.image.fallback;
    plan->fallback_note = p->runtime.image.fallback_note;
    return consider_model(p, err);
}
