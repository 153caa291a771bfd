/* `trainyard secrets`. A value never comes from the command line, which other users can read. */
#include "cli/secrets.h"

#include <ctype.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/facts.h"
#include "cli/hidden_input.h"
#include "cli/remote.h"
#include "platform/access/vault.h"

#define TERMINAL_LINE_BYTES 4095 /* a terminal drops the rest of a longer line */
#define PASTE_PAUSE_MS 50

struct options {
    struct remote_options remote;
    const char *file, *username;
};

struct verb {
    const struct command *command;
    enum secret_kind kind;
    bool stores;
    const char *done; /* such as "Deleted the secret" */
};

static const struct command set_verb, list_verb, delete_verb, login_verb, logout_verb;

bool flag_parse_secret(void *field, const char *text, struct err *err)
{
    const char *equals = strchr(text, '='), *name = equals ? equals + 1 : text;
    struct path pair =
        path_format("%.*s=" SECRET_REFERENCE "%s", (int)strcspn(text, "="), text, name);
    return secret_check_name(SECRET_PLAIN, name, err) && flag_parse_pair(field, pair.text, err);
}

/* The rest of a paste would otherwise go to the shell, and into its history. */
static bool ask(const char *prompt, struct buf *text, struct err *err)
{
    hidden_input_read(prompt, text);
    bool has_more = poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, PASTE_PAUSE_MS) > 0;
    tcflush(STDIN_FILENO, TCIFLUSH);
    return (!has_more && text->size < TERMINAL_LINE_BYTES) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "the prompt takes one line of up to 4 KiB; give this value with --file");
}

static bool read_all_input(struct buf *text, struct err *err)
{
    for (int c; !text->failed && (c = getchar()) != EOF;)
        buf_add_char(text, (char)c);
    return !ferror(stdin) || err_system(err, "cannot read standard input");
}

/* Editors and `echo` end a lone line, which is no part of a token. Several lines are a file. */
static struct slice without_dressing(struct slice text)
{
    slice_take_prefix(&text, SLICE("\ufeff"));
    struct slice line = text;
    if (slice_take_suffix(&line, SLICE("\n")))
        slice_take_suffix(&line, SLICE("\r"));
    return memchr(line.data, '\n', line.size) ? text : line;
}

static bool check_value(const struct buf *text, struct slice value, struct err *err)
{
    if (text->failed || value.size > SECRET_MAX_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "a value may have %zu KiB",
                       SECRET_MAX_BYTES / KIB);
    if (!value.size)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the value is empty; give it on standard input or with --file");
    return (text_utf8_prefix(value) == value.size && !memchr(value.data, 0, value.size)) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "a value must be UTF-8 text; store anything else in base64");
}

static json_t *new_body(const struct options *o, enum secret_kind kind, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(SECRET_MAX_BYTES + KIB);
    bool ok = o->file && strcmp(o->file, "-") != 0 ? file_read(o->file, &text, err) || text.failed
              : isatty(STDIN_FILENO)
                  ? ask(kind == SECRET_LOGIN ? "Password: " : "Value: ", &text, err)
                  : read_all_input(&text, err);
    struct slice value = without_dressing(buf_slice(&text));
    json_t *body = NULL;
    if (ok && check_value(&text, value, err))
        body = kind == SECRET_PLAIN
                   ? json_pack("{so}", "value", json_of_slice(value))
                   : json_pack("{so so}", "username", json_of_slice(slice_of(o->username)),
                               "password", json_of_slice(value));
    buf_fini(&text);
    return body;
}

/* Takes what `docker login` does, such as https://index.docker.io/v1/. */
static struct path registry_of(const char *given)
{
    const char *scheme = strstr(given, "://"), *host = scheme ? scheme + strlen("://") : given;
    struct path name = path_format("%.*s", (int)strcspn(host, "/"), host);
    for (char *c = name.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return slice_ends_with(slice_of(name.text), SLICE(".docker.io")) ? path_format("docker.io")
                                                                     : name;
}

static bool change(struct remote *r, const struct verb *verb, const struct options *o,
                   const char *name, struct err *err)
{
    json_t *body = NULL;
    if (verb->stores && !(body = new_body(o, verb->kind, err)))
        return false;
    json_t *answer =
        remote_ask(r, verb->stores ? "PUT" : "DELETE", body, err, "/trainyard/v1/projects/%s/%s/%s",
                   remote_escape(r, r->project), verb->kind == SECRET_LOGIN ? "logins" : "secrets",
                   remote_escape(r, name));
    if (!answer)
        return false;
    if (o->remote.json)
        command_print_json(json_incref(answer));
    else
        log_info("%s %s in the project %s", verb->done, name, r->project);
    if (!o->remote.json && verb->command == &set_verb)
        log_info("To use it: trainyard jobs submit --secret VARIABLE=%s -- ...", name);
    json_decref(answer);
    return true;
}

static enum exit_status run_change(const struct verb *verb, int argc, char **argv)
{
    struct options o = {0};
    struct operands operands;
    if (!command_parse(verb->command, argc, argv, &o, &operands))
        return EXIT_USAGE;
    if (verb->stores && (operands.count > 1 || strchr(operands.items[0], '=')))
        return command_misused(verb->command, "others can read a command line, so give the value "
                                              "on standard input, with --file or at the prompt");
    if (verb->command == &login_verb && !o.username)
        return command_misused(verb->command, "give --username");
    struct err err;
    struct path name = verb->kind == SECRET_LOGIN ? registry_of(operands.items[0])
                                                  : path_format("%s", operands.items[0]);
    if (!secret_check_name(verb->kind, name.text, &err))
        return command_misused(verb->command, err.message);
    struct remote r;
    bool ok = remote_open(&r, &o.remote, &err) && change(&r, verb, &o, name.text, &err);
    remote_close(&r);
    return ok ? EXIT_DONE : command_failed(&err);
}

static void add_rows(struct grid *grid, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *username = json_get_string(item, "username");
        grid_add(grid, "%s", json_get_string(item, "name"));
        grid_add(grid, "%s%s", *username ? "login as " : "secret", username);
        grid_add(grid, "%s", facts_local_time(item, "updateTime").text);
        grid_add(grid, "%s", json_get_string(item, "updatedBy"));
        if (json_object_get(item, "problem"))
            log_warning("%s", json_get_string(item, "problem"));
    }
}

static void print_list(const struct remote *r, const json_t *answer)
{
    const json_t *secrets = json_object_get(answer, "secrets");
    const json_t *logins = json_object_get(answer, "logins");
    if (!json_array_size(secrets) && !json_array_size(logins)) {
        log_info("No secrets in the project %s", r->project);
        return;
    }
    struct grid grid = GRID("llll");
    grid_add_all(&grid, (const char *[]){"NAME", "KIND", "UPDATED", "BY"});
    add_rows(&grid, secrets);
    add_rows(&grid, logins);
    grid_print(&grid, stdout);
}

static enum exit_status run_list(int argc, char **argv)
{
    struct options o = {0};
    struct operands operands;
    if (!command_parse(&list_verb, argc, argv, &o, &operands))
        return EXIT_USAGE;
    struct err err;
    struct remote r;
    json_t *answer = NULL;
    if (remote_open(&r, &o.remote, &err))
        answer = remote_ask(&r, "GET", NULL, &err, "/trainyard/v1/projects/%s/secrets",
                            remote_escape(&r, r.project));
    enum exit_status status = answer ? EXIT_DONE : command_failed(&err);
    if (answer && o.remote.json)
        command_print_json(json_incref(answer));
    else if (answer)
        print_list(&r, answer);
    json_decref(answer);
    remote_close(&r);
    return status;
}

static enum exit_status run_set(int argc, char **argv)
{
    return run_change(&(struct verb){&set_verb, SECRET_PLAIN, true, "Stored the secret"}, argc,
                      argv);
}

static enum exit_status run_delete(int argc, char **argv)
{
    return run_change(&(struct verb){&delete_verb, SECRET_PLAIN, false, "Deleted the secret"}, argc,
                      argv);
}

static enum exit_status run_login(int argc, char **argv)
{
    return run_change(&(struct verb){&login_verb, SECRET_LOGIN, true, "Stored the login for"}, argc,
                      argv);
}

static enum exit_status run_logout(int argc, char **argv)
{
    return run_change(&(struct verb){&logout_verb, SECRET_LOGIN, false, "Deleted the login for"},
                      argc, argv);
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag set_flags[] = {
    {"file", "FILE", "Read the value from here, not from standard input.", FLAG_TEXT, OPTION(file)},
    {0},
};

static const struct flag login_flags[] = {
    {"username", "NAME", "Who logs in.", FLAG_TEXT, OPTION(username)},
    {"file", "FILE", "Read the password from here, not from standard input.", FLAG_TEXT,
     OPTION(file)},
    {0},
};

static const struct flag_group server_alone[] = {{"Server", remote_flags, OPTION(remote)}, {0}};

static const struct command set_verb = {
    .name = "secrets set",
    .synopsis = "NAME [--file FILE] [FLAGS]",
    .summary = "Store a secret, or replace it",
    .description = "Reads the value from standard input, a file or a prompt. A value of one line\n"
                   "loses its line end. Jobs get the new value when they next start.\n",
    .examples = "  trainyard secrets set HF_TOKEN\n"
                "  trainyard secrets set deploy-key --file id_ed25519\n",
    .groups = (const struct flag_group[]){{"Flags", set_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS, /* so that a value among them is not printed */
    .run = run_set,
};

static const struct command list_verb = {
    .name = "secrets list",
    .synopsis = "[FLAGS]",
    .summary = "List the project's secrets and logins",
    .description = "Lists their names, and warns of any that cannot be decrypted.\n",
    .examples = "  trainyard secrets list --project research\n",
    .groups = server_alone,
    .run = run_list,
};

static const struct command delete_verb = {
    .name = "secrets delete",
    .synopsis = "NAME [FLAGS]",
    .summary = "Delete a secret",
    .description = "Running jobs keep the value. A job that names it can no longer start.\n",
    .examples = "  trainyard secrets delete HF_TOKEN\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_delete,
};

static const struct command login_verb = {
    .name = "secrets login",
    .synopsis = "REGISTRY --username NAME [--file FILE] [FLAGS]",
    .summary = "Store a login for a registry of images",
    .description =
        "Reads the password from standard input, a file or a prompt. The project's pulls\n"
        "from that registry use it, and jobs never see it. It is not tried now.\n",
    .examples = "  trainyard secrets login registry.example.com --username robot < password.txt\n",
    .groups = (const struct flag_group[]){{"Flags", login_flags},
                                          {"Server", remote_flags, OPTION(remote)},
                                          {0}},
    .least_operands = 1,
    .most_operands = MAX_OPERANDS,
    .run = run_login,
};

static const struct command logout_verb = {
    .name = "secrets logout",
    .synopsis = "REGISTRY [FLAGS]",
    .summary = "Delete a registry's login",
    .description = "The project's later pulls from that registry are anonymous.\n",
    .examples = "  trainyard secrets logout registry.example.com\n",
    .groups = server_alone,
    .least_operands = 1,
    .most_operands = 1,
    .run = run_logout,
};

const struct command secrets_command = {
    .name = "secrets",
    .synopsis = "VERB [ARGUMENTS]",
    .summary = "Keep tokens and registry logins for a project's jobs",
    .description = "A job gets a secret in a variable whose value is " SECRET_REFERENCE "NAME.\n"
                   "Values are stored encrypted and starred in logs, and no command shows one.\n",
    .examples = "  trainyard secrets set HF_TOKEN\n"
                "  trainyard jobs submit --secret HF_TOKEN -- python train.py\n",
    .verbs = (const struct command *const[]){&set_verb, &list_verb, &delete_verb, &login_verb,
                                             &logout_verb, NULL},
};
