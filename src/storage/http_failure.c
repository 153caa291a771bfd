#include "storage/http_failure.h"

#include <stdio.h>

static const struct meaning {
    unsigned status;
    enum err_code code;
    bool may_pass;
} meanings[] = {
    {400, ERR_INVALID_ARGUMENT},    {401, ERR_UNAUTHENTICATED},
    {403, ERR_PERMISSION_DENIED},   {404, ERR_NOT_FOUND},
    {405, ERR_UNIMPLEMENTED},       {408, ERR_DEADLINE_EXCEEDED, true},
    {409, ERR_ALREADY_EXISTS},      {410, ERR_NOT_FOUND},
    {412, ERR_FAILED_PRECONDITION}, {413, ERR_OUT_OF_RANGE},
    {416, ERR_OUT_OF_RANGE},        {429, ERR_RESOURCE_EXHAUSTED, true},
    {499, ERR_CANCELLED},           {500, ERR_INTERNAL, true},
    {501, ERR_UNIMPLEMENTED},       {502, ERR_UNAVAILABLE, true},
    {503, ERR_UNAVAILABLE, true},   {504, ERR_DEADLINE_EXCEEDED, true},
    {507, ERR_RESOURCE_EXHAUSTED},
};

struct origin http_origin(const char *url)
{
    const char *mark = strstr(url, "://");
    const char *host = mark ? mark + strlen("://") : url;
    const char *end = host + strcspn(host, "/?#");
    const char *at = memrchr(host, '@', (size_t)(end - host));
    const char *shown = at ? at + 1 : host;
    struct origin origin;
    snprintf(origin.text, sizeof origin.text, "%.*s%.*s", (int)(host - url), url,
             (int)(end - shown), shown);
    return origin;
}

static struct meaning meaning_of(unsigned status, const char *name)
{
    struct meaning meaning = {status, ERR_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].status == status)
            meaning = meanings[i];
    for (enum err_code code = ERR_CANCELLED; code <= ERR_UNAUTHENTICATED; code++)
        if (strcmp(name, err_code_name(code)) == 0)
            meaning.code = code;
    return meaning;
}

static void append_without(struct err *err, const char *text, struct slice secret)
{
    for (const char *found;
         secret.size && (found = memmem(text, strlen(text), secret.data, secret.size));
         text = found + secret.size)
        err_append(err, "%.*s[the token]", (int)(found - text), text);
    err_append(err, "%s", text);
}

void http_failure_explain(struct http_answer *answer, const char *url, struct slice secret,
                          struct err *err)
{
    json_t *body = json_loadb(answer->body.data, answer->body.size, 0, NULL);
    const json_t *error = json_object_get(body, "error");
    const char *message = json_is_string(error) ? json_get_string(body, "error_description")
                                                : json_get_string(error, "message");
    struct meaning meaning = meaning_of(answer->status, json_get_string(error, "status"));
    answer->may_pass = meaning.may_pass;
    *err = (struct err){meaning.code};
    if (*message)
        append_without(err, message, secret);
    else
        err_append(err, "%s answered with the HTTP status %u%s", http_origin(url).text,
                   answer->status,
                   answer->status / 100 == 3 ? ", a redirect, which is not followed" : "");
    json_decref(body);
}
