#include <math.h>

#include "base/timestamp.h"
#include "cli/users.h"
#include "platform/access/principals.h"

#define DEFAULT_AUDIT_ENTRIES 50

bool users_parse_lifetime(void *field, const char *value, struct err *err)
{
    double seconds;
    if (!duration_parse(slice_of(value), &seconds) || seconds < 1 || seconds > UINT32_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, "give a length of time, such as 12h or 90d");
    *(size_t *)field = (size_t)ceil(seconds);
    return true;
}

const struct flag service_account_flags[] = {SERVICE_ACCOUNT_FLAG, {0}};

const char *users_account_address(struct users_verb *v, const char *name)
{
    if (strchr(name, '@'))
        return name;
    struct path address = path_format("%s@%s" SERVICE_ACCOUNT_DOMAIN, name, v->remote.project);
    return arena_copy(&v->remote.arena, slice_of(address.text)).data;
}

const char *users_escaped_project(struct users_verb *v)
{
    return remote_escape(&v->remote, v->remote.project);
}

struct short_time users_time(const json_t *object, const char *key, const char *otherwise)
{
    struct short_time time;
    const char *text = json_get_string(object, key);
    snprintf(time.text, sizeof time.text, "%.19s%s", text, *text ? "Z" : otherwise);
    return time;
}

enum exit_status users_run(const struct command *command, int argc, char **argv,
                           json_t *(*ask)(struct users_verb *v, struct err *err),
                           void (*show)(const struct users_verb *v, const json_t *answer))
{
    struct users_verb v = {.options.limit = DEFAULT_AUDIT_ENTRIES};
    if (!command_parse(command, argc, argv, &v.options, &v.operands))
        return EXIT_USAGE;
    for (size_t i = 0; i < v.operands.count; i++)
        if (!*v.operands.items[i])
            return command_misused(command, "an argument is empty");

    struct err err;
    json_t *answer = NULL;
    if (remote_open(&v.remote, &v.options.remote, &err)) {
        v.name = v.operands.count ? v.operands.items[0] : NULL;
        if (v.name && v.options.service_account)
            v.name = users_account_address(&v, v.name);
        answer = ask(&v, &err);
    }
    enum exit_status status = answer ? EXIT_DONE : command_failed(&err);
    if (answer && v.options.remote.json)
        command_print_json(json_incref(answer));
    else if (answer)
        show(&v, answer);
    json_decref(answer);
    remote_close(&v.remote);
    return status;
}
