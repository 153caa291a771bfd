#include "storage/s3/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/timestamp.h"
#include "storage/feed.h"
#include "storage/s3/failure.h"
#include "storage/variables.h"

#define MAX_TEXT_BYTES (64 * KIB)

static bool copy_word(char *to, size_t room, const char *text)
{
    struct slice word = slice_trim(slice_of(either(text, ""))); /* of a secret's last line break */
    snprintf(to, room, "%.*s", (int)word.size, word.data);
    return word.size < room && is_header_word(word);
}

static bool adopt(struct aws_credentials *out, const char *const parts[3], const char *expiry,
                  const char *origin, struct err *err)
{
    if (!copy_word(out->key_id, sizeof out->key_id, parts[0]) ||
        !copy_word(out->secret, sizeof out->secret, parts[1]) ||
        !copy_word(out->token, sizeof out->token, parts[2]))
        return err_set(err, ERR_UNAUTHENTICATED,
                       "the credentials from %s are too long, or hold a space or another character "
                       "that none has",
                       origin);
    if (!*out->key_id || !*out->secret)
        return err_set(err, ERR_UNAUTHENTICATED, "the credentials from %s lack the %s", origin,
                       *out->key_id ? "secret access key" : "access key's id");
    return !*expiry || timestamp_parse(slice_of(expiry), &out->expiry_us) ||
           err_set(err, ERR_UNAUTHENTICATED,
                   "the credentials from %s have an unreadable expiration", origin);
}

static pid_t start_command(const char *command, char *const *variables, int output_fd)
{
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    /* Ours may be the data of an upload. */
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t pid;
    errno = posix_spawn(&pid, "/bin/sh", &actions, &attributes,
                        (char *[]){"sh", "-c", (char *)command, NULL}, variables);
    if (errno)
        pid = -1;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return pid;
}

/* It has no time limit, as it may be waiting for a person to sign in. */
static bool run_command(const char *command, char *const *variables, const struct store *s,
                        struct buf *output, struct err *err)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_system(err, "cannot run credential_process");
    pid_t pid = start_command(command, variables, ends[1]);
    bool ok = pid > 0 || err_system(err, "cannot run credential_process");
    close(ends[1]);
    struct feed feed;
    ok =
        ok && feed_open(&feed, s, (struct channel){ends[0], "credential_process"}, err) &&
        feed_read(&feed, output, MAX_TEXT_BYTES, err) &&
        (feed.has_ended || err_set(err, ERR_UNAUTHENTICATED, "credential_process prints too much"));
    close(ends[0]);
    if (pid > 0 && !ok)
        kill(pid, SIGKILL);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return ok && (status == 0 ||
                  err_set(err, ERR_UNAUTHENTICATED, "credential_process failed, with the status %d",
                          WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
}

static bool ask_process(const char *command, char *const *variables, const struct store *s,
                        struct aws_credentials *out, struct err *err)
{
    struct buf output = BUF_WITH_LIMIT(2 * MAX_TEXT_BYTES);
    bool ok = run_command(command, variables, s, &output, err);
    json_t *given = ok ? json_loadb(output.data, output.size, 0, NULL) : NULL;
    const char *parts[] = {json_get_string(given, "AccessKeyId"),
                           json_get_string(given, "SecretAccessKey"),
                           json_get_string(given, "SessionToken")};
    ok = ok &&
         (json_get_count(given, "Version") == 1 ||
          err_set(err, ERR_UNAUTHENTICATED,
                  "credential_process did not print a JSON object with \"Version\": 1")) &&
         adopt(out, parts, json_get_string(given, "Expiration"), "credential_process", err);
    json_decref(given);
    buf_fini(&output);
    return ok;
}

static bool ask_sts(const struct store *s, const char *url, struct slice form,
                    struct aws_credentials *out, struct err *err)
{
    struct http_request request = {
        "POST", url, {"Content-Type: application/x-www-form-urlencoded"}, .body = form};
    struct backoff backoff = driver_backoff(s);
    struct http_answer answer;
    while (!driver_try(s, request, &answer, err)) {
        s3_failure_explain(&answer, err);
        if (!driver_may_retry(s, &answer, &backoff, err))
            return false;
    }
    struct slice given = xml_child(answer.body, "AssumeRoleWithWebIdentityResponse");
    given = xml_child(xml_child(given, "AssumeRoleWithWebIdentityResult"), "Credentials");
    struct xml_text id = xml_child_text(given, "AccessKeyId");
    struct xml_text secret = xml_child_text(given, "SecretAccessKey");
    struct buf token = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    xml_decode(&token, xml_child(given, "SessionToken"));
    bool ok = adopt(out, (const char *[]){id.text, secret.text, buf_string(&token)},
                    xml_child_text(given, "Expiration").text, "STS", err);
    buf_fini(&token);
    return ok;
}

static const char *setting(const struct aws_credential_source *source, const char *variable_name,
                           const char *name)
{
    return either(variable(source->variables, variable_name),
                  json_get_string(source->profile, name));
}

/* The token's file is read each time, as whoever provides it renews it. */
static bool assume_role(const struct aws_credential_source *source, const char *token_path,
                        const struct store *s, struct aws_credentials *out, struct err *err)
{
    const char *role = setting(source, "AWS_ROLE_ARN", "role_arn");
    const char *session = setting(source, "AWS_ROLE_SESSION_NAME", "role_session_name");
    if (!*role)
        return err_set(err, ERR_UNAUTHENTICATED, "a web identity's token needs AWS_ROLE_ARN too");
    struct buf token = BUF_WITH_LIMIT(MAX_TEXT_BYTES), form = BUF_WITH_LIMIT(4 * MAX_TEXT_BYTES);
    bool ok = file_read(token_path, &token, err);
    buf_printf(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    url_encode(&form, slice_of(role), "");
    buf_printf(&form, "&RoleSessionName=");
    url_encode(&form, slice_of(either(session, "trainyard")), "");
    buf_printf(&form, "&WebIdentityToken=");
    url_encode(&form, slice_trim(buf_slice(&token)), "");
    ok = ok && ask_sts(s, source->sts_url, buf_slice(&form), out, err);
    buf_fini(&token);
    buf_fini(&form);
    if (!ok && err->code != ERR_CANCELLED && err->code != ERR_UNAVAILABLE)
        err->code = ERR_UNAUTHENTICATED;
    return ok || err_wrap(err, "cannot assume the role %s", role);
}

bool aws_credentials_find(const struct aws_credential_source *source, const struct store *s,
                          struct aws_credentials *out, struct err *err)
{
    char *const *v = source->variables;
    const json_t *profile = source->profile;
    *out = (struct aws_credentials){0};
    struct slice unsigned_wish = slice_of(either(variable(v, "AWS_NO_SIGN_REQUEST"), ""));
    if (slice_is_word(unsigned_wish, "yes") || slice_is_word(unsigned_wish, "true"))
        return true;

    const char *given[] = {variable(v, "AWS_ACCESS_KEY_ID"), variable(v, "AWS_SECRET_ACCESS_KEY"),
                           variable(v, "AWS_SESSION_TOKEN")};
    if (given[0] || given[1])
        return adopt(out, given, "", "the AWS_ variables", err);

    const char *token_path =
        setting(source, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (*token_path)
        return assume_role(source, token_path, s, out, err);

    /* Going on to the profile's own keys would act as someone else. */
    static const char *const unsupported[] = {"role_arn", "sso_session", "sso_start_url"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (*json_get_string(profile, unsupported[i]))
            return err_set(err, ERR_UNIMPLEMENTED,
                           "AWS profiles with %s are not supported; use another that has "
                           "`credential_process = aws configure export-credentials --profile NAME`",
                           unsupported[i]);

    const char *stored[] = {json_get_string(profile, "aws_access_key_id"),
                            json_get_string(profile, "aws_secret_access_key"),
                            json_get_string(profile, "aws_session_token")};
    if (*stored[0] || *stored[1])
        return adopt(out, stored, "", "AWS's profile", err);

    const char *command = json_get_string(profile, "credential_process");
    if (*command)
        return ask_process(command, v, s, out, err);
    return err_set(err, ERR_UNAUTHENTICATED,
                   "there are no credentials for S3: set AWS_ACCESS_KEY_ID and "
                   "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; or AWS_NO_SIGN_REQUEST=yes for a public "
                   "bucket");
}
