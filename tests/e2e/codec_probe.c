/* The schema layer as a filter, for test_schema.py. A line of JSON in gives a line of JSON out:
 *
 *     ["decode", TYPE, BASE64]   the canonical form
 *     ["read", TYPE, TEXT]       the canonical form of JSON text
 *     ["encode", TYPE, MESSAGE]  its protobuf, in base64
 *     ["answer", TYPE, MESSAGE]  its JSON
 *     ["route", METHOD, PATH]    the name of the method, and its request
 *
 * Each is in the version that TYPE names. A failure gives {"refused": MESSAGE}. */
#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "platform/schema/codec.h"
#include "platform/schema/routing.h"

static json_t *route(const char *http_method, const char *path, struct err *err)
{
    struct rest_route found;
    if (!routing_find_rest(http_method, path, &found))
        return json_null();
    json_t *request = routing_request(&found, path, NULL, SLICE(""), err);
    return request ? json_pack("[so]", method_facts(found.method).name, request) : NULL;
}

static json_t *convert(const char *verb, const char *name, json_t *input, struct err *err)
{
    const struct message_type *type = message_type_find(slice_of(name));
    enum api_version version = strstr(name, ".v1beta1.") ? API_V1BETA1 : API_V1;
    struct buf bytes = BUF_WITH_LIMIT(GIB), text = BUF_WITH_LIMIT(GIB);
    json_t *output = NULL, *parsed = NULL;
    if (strcmp(verb, "answer") == 0) {
        output = codec_in_version(type, version, input);
    } else if (strcmp(verb, "read") == 0) {
        parsed = codec_parse_json(json_slice(input), err);
        output = parsed ? codec_from_json(type, parsed, err) : NULL;
    } else if (strcmp(verb, "decode") == 0) {
        if (!base64_decode(&bytes, json_slice(input)))
            abort();
        output = codec_decode(type, version, buf_slice(&bytes), err);
    } else if (codec_encode(type, version, input, &bytes, err)) {
        base64_encode(&text, buf_slice(&bytes));
        output = json_of_slice(buf_slice(&text));
    }
    json_decref(parsed);
    buf_fini(&bytes);
    buf_fini(&text);
    return output;
}

int main(void)
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        const char *verb, *subject;
        json_t *task = json_loads(line, JSON_ALLOW_NUL, NULL), *input;
        if (json_unpack(task, "[sso]", &verb, &subject, &input) != 0)
            abort();
        struct err err = {0};
        json_t *output = strcmp(verb, "route") == 0 ? route(subject, json_string_value(input), &err)
                                                    : convert(verb, subject, input, &err);
        output = output ? output : json_pack("{ss}", "refused", err.message);
        json_dumpf(output, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(output);
        json_decref(task);
    }
    free(line);
    return 0;
}
