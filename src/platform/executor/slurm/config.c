#include "platform/executor/slurm/config.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/text.h"
#include "platform/executor/accelerators.h"
#include "platform/executor/slurm/unix_user.h"

#define FIRST_PERSON_UID 1000
#define NOBODY_UID 65534
#define MOST_MINUTES (366 * 24 * 60)

struct section {
    struct machine_rule rule; /* first, so that its fields serve here too */
    struct slurm_config config;
    json_t *machines;
};

struct person {
    const char *account, *unix_user;
};

#define IN_RULE(name, kind)                                                                        \
    {                                                                                              \
#name, kind, offsetof(struct machine_rule, name)                                           \
    }
#define IN_CONFIG(name, kind)                                                                      \
    {                                                                                              \
#name, kind, offsetof(struct section, config.name)                                         \
    }

#define TERMS                                                                                      \
    IN_RULE(partition, FIELD_TEXT), IN_RULE(account, FIELD_TEXT), IN_RULE(qos, FIELD_TEXT),        \
        IN_RULE(constraint, FIELD_TEXT), IN_RULE(time_limit_minutes, FIELD_COUNT),                 \
        IN_RULE(modules, FIELD_TEXTS), IN_RULE(mounts, FIELD_TEXTS),                               \
        IN_RULE(writable_mounts, FIELD_TEXTS), IN_RULE(options, FIELD_TEXTS)

static const struct field rule_fields[] = {
    IN_RULE(machine_type, FIELD_TEXT),
    IN_RULE(accelerator, FIELD_TEXT),
    IN_RULE(spot, FIELD_SWITCH),
    IN_RULE(gpu, FIELD_TEXT),
    TERMS,
    {0},
};

static const struct field section_fields[] = {
    TERMS,
    {"machines", FIELD_OBJECTS, offsetof(struct section, machines)},
    IN_CONFIG(users, FIELD_MAP),
    IN_CONFIG(projects, FIELD_MAP),
    IN_CONFIG(unlisted_users, FIELD_TEXT),
    IN_CONFIG(allow_root, FIELD_SWITCH),
    IN_CONFIG(commands, FIELD_TEXT),
    IN_CONFIG(program, FIELD_TEXT),
    IN_CONFIG(heterogeneous, FIELD_SWITCH),
    IN_CONFIG(poll_seconds, FIELD_NUMBER),
    IN_CONFIG(margin_seconds, FIELD_NUMBER),
    IN_CONFIG(renew_seconds, FIELD_NUMBER),
    {0},
};

static const struct field user_fields[] = {
    {"unix_user", FIELD_TEXT, offsetof(struct person, unix_user)},
    {"account", FIELD_TEXT, offsetof(struct person, account)},
    {0},
};
static const struct field *const project_fields = user_fields + 1;

/* Slurm takes the last of two, so these would undo what the executor relies on. */
static const char *const own_options[] = {
    "job-name",      "jobid",    "ntasks", "cpus-per-task", "mem",        "mem-per-cpu",
    "gpus-per-task", "gpu-bind", "input",  "output",        "error",      "uid",
    "gid",           "export",   "wrap",   "pty",           "multi-prog", "immediate",
    "time",          "clusters", "array",  "label",         "quiet",
};

static bool check_option(const char *option, struct err *err)
{
    struct slice rest = slice_of(option);
    if (!slice_take_prefix(&rest, SLICE("--")) || !rest.size ||
        strcspn(option, " \t") < strcspn(option, "="))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "write \"%s\" as one long option, like --exclusive or --reservation=ml",
                       text_shown(slice_of(option)).text);
    struct slice name = slice_take_until(&rest, '=');
    for (size_t i = 0; i < COUNT_OF(own_options); i++)
        if (slice_equal(name, slice_of(own_options[i])))
            return err_set(err, ERR_INVALID_ARGUMENT, "--%s is Trainyard's to set%s",
                           own_options[i],
                           slice_is_word(name, "time") ? "; use time_limit_minutes" : "");
    return true;
}

static bool check_path(const char *path, struct err *err)
{
    return !path || *path == '/' ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not an absolute path",
                   text_shown(slice_of(path)).text);
}

static bool check_each(const char *name, const json_t *texts,
                       bool (*check)(const char *, struct err *), struct err *err)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (!check(json_string_value(json_array_get(texts, i)), err))
            return err_wrap(err, "%s", name);
    return true;
}

static bool check_rule(const struct machine_rule *rule, struct err *err)
{
    if (rule->gpu && !rule->accelerator)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"gpu\" needs the \"accelerator\" that jobs know it by, such as NVIDIA_L4");
    if (rule->time_limit_minutes > MOST_MINUTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"time_limit_minutes\" may be %d at most",
                       MOST_MINUTES);
    return (!rule->accelerator || accelerator_check_name(rule->accelerator, err)) &&
           check_each("options", rule->options, check_option, err) &&
           check_each("mounts", rule->mounts, check_path, err) &&
           check_each("writable_mounts", rule->writable_mounts, check_path, err);
}

static bool check_people(const char *what, json_t *people, const struct field *fields,
                         struct err *err)
{
    const char *name;
    json_t *entry;
    json_object_foreach(people, name, entry) {
        struct person person = {0};
        if (!json_is_object(entry))
            err_format(err, ERR_INVALID_ARGUMENT, "it must be like {account: physics}");
        else if (fields_read(entry, fields, &person, err))
            continue;
        return err_wrap(err, "%s: \"%s\"", what, text_shown(slice_of(name)).text);
    }
    return true;
}

static bool check_seconds(const char *name, double seconds, double least, double most,
                          struct err *err)
{
    return (seconds >= least && seconds <= most) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be from %g to %g", name, least, most);
}

static bool check_config(const struct slurm_config *c, struct err *err)
{
    const char *unlisted = c->unlisted_users;
    if (strcmp(unlisted, "server") != 0 && strcmp(unlisted, "same_name") != 0 &&
        strcmp(unlisted, "refuse") != 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"unlisted_users\" must be server, same_name or refuse");
    return check_people("users", c->users, user_fields, err) &&
           check_people("projects", c->projects, project_fields, err) &&
           (check_path(c->commands, err) || err_wrap(err, "commands")) &&
           (check_path(c->program, err) || err_wrap(err, "program")) &&
           check_seconds("poll_seconds", c->poll_seconds, 1, 300, err) &&
           check_seconds("margin_seconds", c->margin_seconds, 0, 86400, err) &&
           check_seconds("renew_seconds", c->renew_seconds, 0, 7 * 86400, err);
}

bool slurm_config_read(struct arena *arena, const json_t *section, struct slurm_config *config,
                       struct err *err)
{
    struct section s = {.config = {.unlisted_users = "server",
                                   .heterogeneous = true,
                                   .poll_seconds = 10,
                                   .margin_seconds = 90,
                                   .renew_seconds = 900}};
    if (!fields_read(section, section_fields, &s, err) || !check_rule(&s.rule, err) ||
        !check_config(&s.config, err))
        return false;
    *config = s.config;
    config->rule_count = json_array_size(s.machines) + 1;
    config->rules = arena_alloc(arena, config->rule_count * sizeof *config->rules);
    for (size_t i = 0; i < config->rule_count; i++) {
        config->rules[i] = s.rule;
        if (!fields_read(json_array_get(s.machines, i), rule_fields, &config->rules[i], err) ||
            !check_rule(&config->rules[i], err))
            return err_wrap(err, "machines[%zu]", i);
    }
    return true;
}

static bool is_for(const struct machine_rule *rule, const struct post *post, bool is_spot)
{
    const char *accelerator = post->accelerator_count ? post->accelerator : "";
    return strcmp(rule->accelerator ? rule->accelerator : "", accelerator) == 0 &&
           (is_spot || !rule->spot) &&
           (!rule->machine_type ||
            (post->machine_type && fnmatch(rule->machine_type, post->machine_type, 0) == 0));
}

const struct machine_rule *slurm_rule_for(const struct slurm_config *config,
                                          const struct post *post, bool is_spot, struct err *err)
{
    for (size_t i = 0; i < config->rule_count; i++)
        if (is_for(&config->rules[i], post, is_spot))
            return &config->rules[i];
    err_format(err, ERR_FAILED_PRECONDITION,
               "no entry of executor.slurm.machines is for %s on this machine type",
               post->accelerator);
    return NULL;
}

static const char *member_of(const json_t *people, const char *name, const char *member)
{
    return name ? json_string_value(json_object_get(json_object_get(people, name), member)) : NULL;
}

const char *slurm_account_for(const struct slurm_config *config, const struct machine_rule *rule,
                              const struct cluster_order *order)
{
    const char *of_user = member_of(config->users, order->user, "account"),
               *of_project = member_of(config->projects, order->project_id, "account");
    return of_user ? of_user : of_project ? of_project : rule->account;
}

static bool find_namesake(struct arena *arena, const char *user, struct unix_user *found,
                          struct err *err)
{
    return unix_user_named(arena, user, found, err) &&
           ((found->uid >= FIRST_PERSON_UID && found->uid != NOBODY_UID) ||
            err_set(err, ERR_FAILED_PRECONDITION,
                    "the Unix user %s is the system's, and only executor.slurm.users can choose it",
                    found->name));
}

static bool find_unix_user(struct arena *arena, const struct slurm_config *config, const char *user,
                           struct unix_user *found, struct err *err)
{
    const char *listed = member_of(config->users, user, "unix_user");
    if (listed)
        return unix_user_named(arena, listed, found, err);
    if (strcmp(config->unlisted_users, "same_name") == 0)
        return find_namesake(arena, user, found, err);
    if (strcmp(config->unlisted_users, "refuse") == 0 && !json_object_get(config->users, user))
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the user \"%s\" is not among executor.slurm.users",
                       text_shown(slice_of(user)).text);
    return unix_user_own(arena, found, err);
}

const char *slurm_unix_user_for(struct arena *arena, const struct slurm_config *config,
                                const char *user, struct err *err)
{
    struct unix_user found;
    if (!find_unix_user(arena, config, user ? user : "", &found, err))
        return NULL;
    if (found.uid != 0 || config->allow_root)
        return found.name;
    err_format(err, ERR_FAILED_PRECONDITION,
               "it would run as root on the cluster; run the server as another user, or give its "
               "user a unix_user in executor.slurm.users");
    return NULL;
}
