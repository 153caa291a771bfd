#include "platform/control/operation.h"

#include "base/file.h"
#include "base/timestamp.h"
#include "platform/db/resources.h"
#include "platform/schema/codec.h"

#define LOCATION_PARTS 4 /* projects/P/locations/L */

const struct message_type *operation_type(void)
{
    return message_type_find(SLICE("google.longrunning.Operation"));
}

/* Takes `message`. */
static json_t *any_of(const char *type, json_t *message)
{
    json_t *any = json_pack("{so}", "@type", json_sprintf("type.googleapis.com/%s", type));
    json_object_update_new(any, message);
    return any;
}

static json_t *metadata_of(const struct message_type *type)
{
    struct timestamp_text now = timestamp_format(timestamp_now());
    return any_of(message_type_name(type),
                  message_field_find(type, SLICE("genericMetadata"))
                      ? json_pack("{s{ssss}}", "genericMetadata", "createTime", now.text,
                                  "updateTime", now.text)
                      : json_object());
}

struct path operation_stored_name(const char *name)
{
    size_t size = 0;
    for (int slashes = 0; name[size] && slashes < LOCATION_PARTS; size++)
        slashes += name[size] == '/';
    return path_format("%.*s" OPERATION_COLLECTION "/%s", (int)size, name, path_name(name));
}

static enum api_version version_of(const json_t *document)
{
    return json_is_true(json_object_get(document, "isBeta")) ? API_V1BETA1 : API_V1;
}

/* Takes `members`, which are in v1. */
static void add_to_message(json_t *document, json_t *members)
{
    json_object_update_new(json_object_get(document, "operation"),
                           codec_in_version(operation_type(), version_of(document), members));
    json_decref(members);
}

json_t *operation_new(const char *name, const char *owner, const struct method_facts *method,
                      enum api_version version)
{
    json_t *document =
        json_pack("{ss ss s{ss} sb ss s{}}", "name", operation_stored_name(name).text, "state",
                  "RUNNING", "labels", "owner", owner, "isBeta", version == API_V1BETA1,
                  "responseType", message_type_name(method->operation_response), "operation");
    add_to_message(document, json_pack("{ss so}", "name", name, "metadata",
                                       metadata_of(method->operation_metadata)));
    return document;
}

/* Takes `outcome`. */
static void end_with(json_t *document, const char *key, json_t *outcome)
{
    add_to_message(document, json_pack("{sb so}", "done", true, key, outcome));
    json_object_set_new(document, "state", json_string("DONE"));
    json_object_del(document, "isBeta");
    json_object_del(document, "responseType");
}

void operation_set_response(json_t *document, json_t *response)
{
    const char *type = json_get_string(document, "responseType");
    json_t *shown =
        codec_in_version(message_type_find(slice_of(type)), version_of(document), response);
    json_decref(response);
    end_with(document, "response", any_of(type, shown));
}

bool operation_is_done(const json_t *document)
{
    return strcmp(json_get_string(document, "state"), "DONE") == 0;
}

/* A new copy, or NULL if there is nothing left to do to it. */
static json_t *find_pending(struct txn *t, const char *name)
{
    struct err ignored;
    json_t *document = *name ? resource_get(t, operation_stored_name(name).text, &ignored) : NULL;
    if (document && !operation_is_done(document))
        return document;
    json_decref(document);
    return NULL;
}

static bool store(struct txn *t, json_t *document, struct err *err)
{
    bool ok = !document || resource_update(t, document, err);
    json_decref(document);
    return ok;
}

bool operation_succeed(struct txn *t, const char *name, json_t *response, struct err *err)
{
    json_t *document = find_pending(t, name);
    if (document)
        operation_set_response(document, response);
    else
        json_decref(response);
    return store(t, document, err);
}

bool operation_fail(struct txn *t, const char *name, enum err_code code, const char *message,
                    struct err *err)
{
    json_t *document = find_pending(t, name);
    if (document)
        end_with(
            document, "error",
            json_pack("{si so}", "code", (int)code, "message", json_of_slice(slice_of(message))));
    return store(t, document, err);
}

bool operation_add_metadata(struct txn *t, const char *name, json_t *members, struct err *err)
{
    json_t *document = find_pending(t, name);
    json_object_update_new(json_object_get(json_object_get(document, "operation"), "metadata"),
                           members);
    return store(t, document, err);
}

bool operation_is_cancelling(struct txn *t, const char *name)
{
    json_t *document = find_pending(t, name);
    bool is_cancelling = document && strcmp(json_get_string(document, "state"), "CANCELLING") == 0;
    json_decref(document);
    return is_cancelling;
}
