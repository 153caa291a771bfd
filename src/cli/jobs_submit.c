/* `trainyard jobs submit` and `trainyard jobs replay`. */
#include <time.h>

#include "base/entropy.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/accelerator_flag.h"
#include "cli/job_client.h"
#include "cli/job_file.h"
#include "cli/jobs.h"
#include "cli/jobs_dry_run.h"
#include "cli/pool_client.h"
#include "cli/secrets.h"
#include "cli/storage.h"
#include "platform/control/job_priority.h"
#include "platform/executor/cuda_need.h"
#include "platform/executor/images.h"

struct options {
    struct remote_options remote;
    const char *config, *name, *region, *output, *pool;
    json_t *labels, *timeout, *priority;
    bool follow, spot, dry_run;

    /* For a command. */
    const char *image, *machine_type, *requirements;
    struct accelerators accelerators;
    size_t replicas;
    json_t *env;
    bool no_snapshot;
};

static json_t *text_or(const char *text, const char *fallback)
{
    return json_of_slice(slice_of(text ? text : fallback));
}

/* Vertex AI expands $(NAME) and $$, but this text has been through a shell already. */
static json_t *new_literal(const char *text)
{
    struct buf escaped = BUF_WITH_LIMIT(16 * MIB);
    for (const char *c = text; *c; c++)
        buf_add(&escaped,
                c[0] == '$' && (c[1] == '(' || c[1] == '$') ? SLICE("$$") : (struct slice){c, 1});
    json_t *literal = json_of_slice(buf_slice(&escaped));
    buf_fini(&escaped);
    return literal;
}

/* The server never reads the snapshot, so it is told which CUDA the requirements there need. */
static void add_cuda_need(const char *requirements, json_t *env)
{
    struct buf text = BUF_WITH_LIMIT(MIB);
    struct err left_to_pip;
    int version =
        file_read(requirements, &text, &left_to_pip) ? cuda_in_requirements(buf_slice(&text)) : 0;
    if (version)
        json_array_append_new(
            env, json_pack("{ss so}", "name", CUDA_VARIABLE, "value",
                           json_sprintf("%d.%d", CUDA_MAJOR(version), CUDA_MINOR(version))));
    buf_fini(&text);
}

/* The container of a command: a new containerSpec, with the snapshot uploaded. */
static json_t *new_container(struct remote *r, const struct options *o, char **command,
                             const char *bucket, struct err *err)
{
    json_t *words = json_array(), *env = json_array(), *value;
    bool is_built_in = o->image && strcmp(o->image, BUILT_IN_IMAGE) == 0;
    if (o->requirements) {
        json_decref(words);
        words = json_pack("[ssso]", "sh", "-c", "pip install -r \"$0\" && exec \"$@\"",
                          text_or(o->requirements, ""));
    }
    for (; *command; command++)
        json_array_append_new(words, new_literal(*command));
    if (o->requirements && !json_object_get(o->env, CUDA_VARIABLE))
        add_cuda_need(o->requirements, env);
    const char *name;
    json_object_foreach(o->env, name, value)
        json_array_append_new(env, json_pack("{ss so}", "name", name, "value",
                                             new_literal(json_string_value(value))));
    struct buf text = BUF_WITH_LIMIT(4 * KIB);
    bool ok = o->no_snapshot || o->dry_run || storage_upload_snapshot(r, ".", bucket, &text, err);
    if (text.size)
        json_array_append_new(
            env, json_pack("{ss ss}", "name", "TRAINYARD_SOURCE", "value", buf_string(&text)));
    buf_fini(&text);
    json_t *container = json_pack("{so so so}", "imageUri", text_or(o->image, "python:3"),
                                  is_built_in ? "args" : "command", words, "env", env);
    if (ok)
        return container;
    json_decref(container);
    return NULL;
}

static json_t *new_pool(const struct options *o, size_t replicas, json_t *container)
{
    const char *type = o->machine_type ? o->machine_type : DEFAULT_MACHINE_TYPE;
    return json_pack("{so sI sO}", "machineSpec", machine_spec_new(type, o->accelerators),
                     "replicaCount", (json_int_t)replicas, "containerSpec", container);
}

static json_t *new_output_folder(const char *bucket)
{
    char when[32];
    struct tm utc;
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &utc));
    return json_pack("{so}", "outputUriPrefix",
                     json_sprintf("gs://%s/jobs/%s-%.6s", bucket, when, entropy_text().text));
}

static json_t *new_job_for_command(struct remote *r, const struct options *o, char **command,
                                   struct err *err)
{
    struct path staging = storage_staging_bucket(r);
    const char *bucket = staging.text;
    bool needs_bucket = !o->dry_run && (!o->no_snapshot || !o->output);
    json_t *container = !needs_bucket || storage_fill_bucket(r, bucket, NULL, err)
                            ? new_container(r, o, command, bucket, err)
                            : NULL;
    if (!container)
        return NULL;
    json_t *pools = json_pack("[o]", new_pool(o, 1, container));
    if (o->replicas > 1)
        json_array_append_new(pools, new_pool(o, o->replicas - 1, container));
    json_decref(container);

    bool names_a_file = command[1] && command[1][0] != '-' && strchr(path_name(command[1]), '.');
    const char *name = path_name(command[names_a_file]);
    return json_pack("{so s{so so*}}", "displayName",
                     json_of_slice((struct slice){name, strnlen(name, 100)}), "jobSpec",
                     "workerPoolSpecs", pools, "baseOutputDirectory",
                     o->dry_run ? NULL : new_output_folder(bucket));
}

static json_t *member(json_t *object, const char *name)
{
    if (!json_object_get(object, name))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

static void apply_flags(json_t *job, const struct options *o)
{
    json_t *spec = member(job, "jobSpec");
    if (o->name || !json_object_get(job, "displayName"))
        json_object_set_new(job, "displayName",
                            text_or(o->name, o->config ? path_name(o->config) : ""));
    if (o->labels)
        json_object_update(member(job, "labels"), o->labels);
    if (o->priority)
        json_object_set(member(job, "labels"), PRIORITY_LABEL, o->priority);
    if (o->spot)
        json_object_set_new(member(spec, "scheduling"), "strategy", json_string("SPOT"));
    if (o->timeout)
        json_object_set(member(spec, "scheduling"), "timeout", o->timeout);
    if (o->pool)
        json_object_set_new(spec, "persistentResourceId", text_or(o->pool, ""));
    if (o->output)
        json_object_set_new(member(spec, "baseOutputDirectory"), "outputUriPrefix",
                            text_or(o->output, ""));
}

static bool attend(struct remote *r, const struct options *o, const json_t *job, struct err *err)
{
    json_t *ended = job_client_attend(r, job, o->remote.json ? stderr : stdout, err);
    if (!ended)
        return false;
    bool ok =
        strcmp(job_state(ended), "SUCCEEDED") == 0 ||
        err_set(err, ERR_ABORTED, "the job %s ended as %s; `trainyard jobs describe %s` says more",
                job_id(ended), job_state(ended), job_id(ended));
    if (o->remote.json)
        command_print_json(json_incref(ended));
    json_decref(ended);
    return ok;
}

/* Releases `wanted`. */
static bool submit(struct remote *r, const struct options *o, const char *parent, json_t *wanted,
                   struct err *err)
{
    apply_flags(wanted, o);
    if (o->dry_run)
        return jobs_dry_run(r, parent, wanted, o->remote.json, err);
    json_t *job = remote_ask(r, "POST", wanted, err, "/v1/%s/customJobs", parent);
    if (!job)
        return false;
    const char *output = json_get_string(
        json_object_get(json_object_get(job, "jobSpec"), "baseOutputDirectory"), "outputUriPrefix");
    log_info("Submitted the job %s%s%s", job_id(job), *output ? ", with its output in " : "",
             output);
    bool ok = !o->follow || attend(r, o, job, err);
    if (!o->follow && o->remote.json) {
        command_print_json(json_incref(job));
    } else if (!o->follow) {
        log_info("To watch it: trainyard jobs logs %s --follow", job_id(job));
        puts(job_id(job));
    }
    json_decref(job);
    return ok;
}

static const char *find_misuse(const struct options *o, char **command)
{
    if (!o->config == !command[0])
        return "give --config FILE, or a command after --, but not both";
    if (o->config && (o->image || o->machine_type || o->accelerators.name || o->requirements ||
                      o->replicas || o->env || o->no_snapshot))
        return "with --config, the file gives the image, the machines and the variables";
    if (o->requirements && o->image && strcmp(o->image, BUILT_IN_IMAGE) == 0)
        return "the built-in image has no Python, so --requirements does not apply";
    for (; *command; command++)
        if (text_utf8_prefix(slice_of(*command)) < strlen(*command))
            return "a job's command must be UTF-8";
    return NULL;
}

/* What the flags leave open is as the pool has it. */
static bool adopt_pool(struct remote *r, struct options *o, struct err *err)
{
    struct pool_defaults pool;
    if (!pool_client_defaults(r, o->pool, &pool, err))
        return false;
    o->pool = pool.id;
    o->region = pool.region;
    o->image = o->image ? o->image : pool.image;
    if (!o->machine_type && !o->accelerators.name)
        o->accelerators = pool.accelerators;
    o->machine_type = o->machine_type ? o->machine_type : pool.machine_type;
    return true;
}

static enum exit_status submit_new(struct options *o, char **command)
{
    const char *misuse = find_misuse(o, command);
    if (misuse)
        return command_misused(&jobs_submit_command, misuse);
    struct err err;
    struct remote r;
    json_t *job = NULL;
    if (remote_open(&r, &o->remote, &err) && (!o->pool || adopt_pool(&r, o, &err)))
        job =
            o->config ? job_file_load(o->config, &err) : new_job_for_command(&r, o, command, &err);
    bool ok = job && submit(&r, o,
                            path_format("projects/%s/locations/%s", remote_escape(&r, r.project),
                                        remote_escape(&r, o->region))
                                .text,
                            job, &err);
    remote_close(&r);
    return ok ? EXIT_DONE : command_failed(&err);
}

static enum exit_status replay(struct options *o, const char *id)
{
    struct err err;
    struct remote r;
    json_t *past = remote_open(&r, &o->remote, &err) ? job_client_get(&r, id, &err) : NULL;
    bool ok = past != NULL;
    if (ok) {
        struct path parent = path_format("%s", json_get_string(past, "name"));
        char *collection = strstr(parent.text, "/customJobs/");
        if (collection)
            *collection = '\0';
        json_t *job =
            json_pack("{sO sO sO*}", "displayName", json_object_get(past, "displayName"), "jobSpec",
                      json_object_get(past, "jobSpec"), "labels", json_object_get(past, "labels"));
        json_object_set_new(member(job, "labels"), "trainyard-replay-of",
                            json_string(job_id(past)));
        o->follow = true;
        ok = submit(&r, o, parent.text, job, &err);
    }
    json_decref(past);
    remote_close(&r);
    return ok ? EXIT_DONE : command_failed(&err);
}

static enum exit_status run(const struct command *verb, int argc, char **argv)
{
    struct options o = {.region = "us-central1"};
    struct operands operands;
    char **command = verb->takes_tail ? command_take_tail(&argc, argv) : NULL;
    enum exit_status status = EXIT_USAGE;
    if (command_parse(verb, argc, argv, &o, &operands))
        status = command ? submit_new(&o, command) : replay(&o, operands.items[0]);
    json_decref(o.labels);
    json_decref(o.timeout);
    json_decref(o.priority);
    json_decref(o.env);
    return status;
}

static enum exit_status run_submit(int argc, char **argv)
{
    return run(&jobs_submit_command, argc, argv);
}

static enum exit_status run_replay(int argc, char **argv)
{
    return run(&jobs_replay_command, argc, argv);
}

static bool parse_timeout(void *field, const char *text, struct err *err)
{
    double seconds;
    if (!duration_parse(slice_of(text), &seconds) || seconds < 0.001)
        return err_set(err, ERR_INVALID_ARGUMENT, "give a time such as 90s, 20m, 12h or 7d");
    json_decref(*(json_t **)field);
    *(json_t **)field = json_sprintf("%.3fs", seconds);
    return true;
}

static bool parse_priority(void *field, const char *text, struct err *err)
{
    int priority;
    if (!job_priority_parse(text, &priority))
        return err_set(err, ERR_INVALID_ARGUMENT, "give a whole number from -%d to %d",
                       MAX_PRIORITY, MAX_PRIORITY);
    json_decref(*(json_t **)field);
    *(json_t **)field = json_sprintf("%d", priority);
    return true;
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag job_flags[] = {
    {"name", "TEXT", "The job's display name.", FLAG_TEXT, OPTION(name), .alias = "display-name"},
    {"output", "gs://URI", "The folder for AIP_MODEL_DIR and AIP_CHECKPOINT_DIR.", FLAG_TEXT,
     OPTION(output)},
    {"label", "NAME=VALUE", "May be repeated.", FLAG_CUSTOM, OPTION(labels),
     .parse = flag_parse_pair},
    {"timeout", "TIME", "Such as 90s, 20m or 12h.", FLAG_CUSTOM, OPTION(timeout),
     .parse = parse_timeout},
    {"priority", "N", "From -100 to 100; the higher starts first. Above 0 is for admins.",
     FLAG_CUSTOM, OPTION(priority), .parse = parse_priority},
    {"spot", NULL, "Borrow idle room, and go back in the queue when it is needed.", FLAG_SWITCH,
     OPTION(spot)},
    {0},
};

static const struct flag submit_flags[] = {
    {"config", "FILE", "The YAML that `gcloud ai custom-jobs create --config` takes.", FLAG_TEXT,
     OPTION(config)},
    {"region", "NAME", "us-central1 by default.", FLAG_TEXT, OPTION(region)},
    {"pool", "NAME", "Run in that pool: in its region, and by default on its machines and image.",
     FLAG_TEXT, OPTION(pool)},
    {"follow", NULL, "Print the log until the job ends, and fail if it does. Ctrl-C cancels it.",
     FLAG_SWITCH, OPTION(follow)},
    {"dry-run", NULL, "Say whether it would start now, wait or be refused, and change nothing.",
     FLAG_SWITCH, OPTION(dry_run)},
    {0},
};

static const struct flag command_flags[] = {
    {"image", "NAME",
     "python:3 by default. With `trainyard`, the command is that program's arguments.", FLAG_TEXT,
     OPTION(image)},
    {"machine-type", "NAME", DEFAULT_MACHINE_TYPE " by default.", FLAG_TEXT, OPTION(machine_type)},
    ACCELERATOR_FLAG(OPTION(accelerators)),
    {"replicas", "N", "Run this many together; each has its RANK.", FLAG_SIZE, OPTION(replicas), 1,
     10000},
    {"env", "NAME=VALUE", "May be repeated.", FLAG_CUSTOM, OPTION(env), .parse = flag_parse_pair},
    {"secret", "NAME[=SECRET]",
     "Set the variable NAME to one of `trainyard secrets`. May be repeated.", FLAG_CUSTOM,
     OPTION(env), .parse = flag_parse_secret},
    {"requirements", "FILE", "pip-install this file of the snapshot first.", FLAG_TEXT,
     OPTION(requirements)},
    {"no-snapshot", NULL, "Start in an empty folder.", FLAG_SWITCH, OPTION(no_snapshot)},
    {0},
};

const struct command jobs_submit_command = {
    .name = "jobs submit",
    .synopsis = "[FLAGS] (--config FILE | -- COMMAND...)",
    .summary = "Run a command, or gcloud's YAML, as a job",
    .description =
        "Prints the new job's id. A command runs in a snapshot of the current folder, less what\n"
        "git ignores. The snapshot and the output go to the bucket PROJECT-staging.\n",
    .examples =
        "  trainyard jobs submit --follow --requirements requirements.txt -- python train.py\n"
        "  trainyard jobs submit --image trainyard -- train gs://data/churn.csv --target churned\n"
        "  trainyard jobs submit --config job.yaml\n",
    .groups = (const struct flag_group[]){{"Flags", submit_flags},
                                          {"The job", job_flags},
                                          {"With a command", command_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .takes_tail = true,
    .run = run_submit,
};

const struct command jobs_replay_command = {
    .name = "jobs replay",
    .synopsis = "JOB [FLAGS]",
    .summary = "Run a past job again, in the foreground",
    .description =
        "Submits the job's exact spec, snapshot included, prints its log as it runs, and fails if\n"
        "it does. Ctrl-C cancels it. It writes where the first did, unless you give --output.\n",
    .examples = "  trainyard jobs replay 4815162342 --output gs://scratch/again\n",
    .groups = (const struct flag_group[]){{"The job", job_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run_replay,
};
