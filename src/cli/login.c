#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/hidden_input.h"
#include "cli/profile.h"
#include "cli/remote.h"
#include "net/authority.h"

struct options {
    const char *token_file, *fingerprint, *project;
    bool forget, json;
};

static json_t *fetch_authority(const char *url, bool unverified, struct err *err)
{
    struct http_client *client = http_client_new(
        &(struct http_client_settings){.direct = true, .unverified = unverified}, err);
    json_t *answer =
        client ? http_client_json(client, "GET", path_format("%s/trainyard/v1/authority", url).text,
                                  NULL, err)
               : NULL;
    http_client_free(client);
    return answer;
}

static bool person_agrees(const char *url, const struct fingerprint *fingerprint)
{
    char answer[8];
    if (!isatty(STDIN_FILENO))
        return false;
    fprintf(stderr, "%s has the fingerprint\n  %s\nIs that the one that its admin gave you? [y/N] ",
            url, fingerprint->text);
    return fgets(answer, sizeof answer, stdin) && (answer[0] == 'y' || answer[0] == 'Y');
}

/* Only the first certificate has the fingerprint, so nothing may ride in behind it. */
static bool check_authority(const char *pem, const char *url, const char *expected,
                            bool is_verified, struct err *err)
{
    struct fingerprint fingerprint;
    const char *first = strstr(pem, "-----BEGIN");
    if (!first || strstr(first + 1, "-----BEGIN") ||
        !authority_fingerprint(slice_of(pem), &fingerprint, err))
        return err_set(err, ERR_FAILED_PRECONDITION, "%s is not a Trainyard server", url);
    if (expected && strcasecmp(expected, fingerprint.text) != 0)
        return err_set(err, ERR_UNAUTHENTICATED,
                       "%s has the fingerprint %s, not the one that you gave, so it may be another "
                       "server; no token was sent",
                       url, fingerprint.text);
    return expected || is_verified || person_agrees(url, &fingerprint) ||
           err_set(
               err, ERR_UNAUTHENTICATED,
               "%s has the fingerprint %s; if that is the one that `trainyard up` printed there, "
               "give it with --fingerprint",
               url, fingerprint.text);
}

static bool learn_authority(struct remote *r, const char *expected, struct err *err)
{
    json_t *verified = fetch_authority(r->url, false, err);
    json_t *answer = verified ? verified : fetch_authority(r->url, true, err);
    r->authority_pem = arena_copy(&r->arena, json_slice(json_object_get(answer, "pem"))).data;
    bool ok = answer && check_authority(r->authority_pem, r->url, expected, verified != NULL, err);
    json_decref(answer);
    return ok;
}

static bool read_token(struct remote *r, const char *file, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(4 * KIB);
    bool ok = !file || file_read(file, &text, err);
    if (!file)
        hidden_input_read("Token: ", &text);
    struct slice token = buf_slice(&text);
    slice_take_prefix(&token, SLICE("\ufeff"));
    r->token = arena_copy(&r->arena, slice_trim(token)).data;
    buf_fini(&text);
    return ok &&
           (*r->token || err_set(err, ERR_INVALID_ARGUMENT,
                                 "give your token on standard input or with --token-file; the "
                                 "server's admin makes one with `trainyard users add`"));
}

static void report(const struct remote *r, bool json)
{
    const char *user = json_get_string(json_object_get(r->server, "caller"), "name");
    if (json)
        command_print_json(
            json_pack("{ss ss ss}", "url", r->url, "user", user, "project", r->project));
    else
        log_info("Logged in to %s as %s, in the project %s. Try: trainyard jobs list", r->url, user,
                 r->project);
}

static enum exit_status run(int argc, char **argv)
{
    struct options o = {0};
    struct operands operands;
    struct err err;
    if (!command_parse(&login_command, argc, argv, &o, &operands))
        return EXIT_USAGE;
    if (o.forget == (operands.count == 1))
        return command_misused(&login_command, "give the server's URL, or --forget");
    if (o.forget)
        return profile_forget(&err) ? EXIT_DONE : command_failed(&err);

    const char *given = operands.items[0];
    struct path whole = path_format("%s%s", strstr(given, "://") ? "" : "https://", given);
    struct slice url = slice_of(whole.text);
    if (!remote_check_url(&url, &err))
        return command_misused(&login_command, err.message);

    struct remote r = {.project = o.project};
    r.url = arena_copy(&r.arena, url).data;
    bool ok = learn_authority(&r, o.fingerprint, &err) && read_token(&r, o.token_file, &err) &&
              remote_connect(&r, &err) &&
              profile_save(r.url, r.token, r.authority_pem, r.project, &err);
    if (ok)
        report(&r, o.json);
    remote_close(&r);
    return ok ? EXIT_DONE : command_failed(&err);
}

#define OPTION(field) offsetof(struct options, field)

static const struct flag flags[] = {
    {"token-file", "FILE", "Read the token from here, not from standard input.", FLAG_TEXT,
     OPTION(token_file)},
    {"fingerprint", "sha256:HEX", "What the server's certificate authority must be.", FLAG_TEXT,
     OPTION(fingerprint)},
    {"project", "ID", "The project that commands use by default.", FLAG_TEXT, OPTION(project)},
    {"forget", NULL, "Remove the saved login instead.", FLAG_SWITCH, OPTION(forget)},
    {"json", NULL, "Print {\"url\", \"user\", \"project\"}.", FLAG_SWITCH, OPTION(json)},
    {0},
};

const struct command login_command = {
    .name = "login",
    .synopsis = "URL [FLAGS]",
    .summary = "Use a server on another machine",
    .description =
        "Checks who the server is, asks for your token, and remembers both for `env`, `exec`,\n"
        "`jobs`, `storage` and `users`.\n",
    .examples = "  trainyard login https://ml.example.com:8470 --project research\n",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .most_operands = 1,
    .run = run,
};
