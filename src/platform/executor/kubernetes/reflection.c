#include "platform/executor/kubernetes/reflection.h"

#include <stdio.h>

#include "platform/executor/kubernetes/api.h"

void reflection_init(struct reflection *r)
{
    *r = (struct reflection){json_object(), .line = BUF_WITH_LIMIT(EVENT_MAX_BYTES)};
}

void reflection_fini(struct reflection *r)
{
    json_decref(r->objects);
    buf_fini(&r->line);
}

static bool take_version(struct reflection *r, const json_t *object, struct err *err)
{
    const char *version = kube_text(object, "metadata.resourceVersion");
    bool ok = *version && strlen(version) < sizeof r->version;
    snprintf(r->version, sizeof r->version, "%s", ok ? version : "");
    return ok || err_set(err, ERR_UNAVAILABLE, "an answer has no resourceVersion");
}

static void keep(struct reflection *r, const json_t *object)
{
    json_object_del(kube_get(object, "metadata"), "managedFields");
    json_t *kept =
        json_pack("{sO* sO* s{sO* sO* sO*}}", "metadata", kube_get(object, "metadata"), "status",
                  kube_get(object, "status"), "spec", "nodeName", kube_get(object, "spec.nodeName"),
                  "suspend", kube_get(object, "spec.suspend"), "completions",
                  kube_get(object, "spec.completions"));
    json_object_set_new(r->objects, kube_text(object, "metadata.name"), kept);
}

bool reflection_take_list(struct reflection *r, const json_t *list, struct err *err)
{
    if (!take_version(r, list, err))
        return false;
    json_object_clear(r->objects);
    const json_t *items = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        keep(r, json_array_get(items, i));
    r->has_changed = true;
    return true;
}

static bool take_event(struct reflection *r, const json_t *event, struct err *err)
{
    const char *type = json_get_string(event, "type");
    const json_t *object = json_object_get(event, "object");
    bool is_deletion = strcmp(type, "DELETED") == 0;
    if (is_deletion)
        json_object_del(r->objects, kube_text(object, "metadata.name"));
    else if (strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0)
        keep(r, object);
    else if (strcmp(type, "BOOKMARK") == 0)
        return take_version(r, object, err);
    else { /* an ERROR, most often 410 Gone, or what cannot be read. We may have missed some. */
        *r->version = '\0';
        return err_set(err, ERR_UNAVAILABLE, "a watch has ended with \"%s\"",
                       json_get_string(object, "message"));
    }
    r->has_changed = true;
    return take_version(r, object, err);
}

bool reflection_take_events(struct reflection *r, struct slice bytes, struct err *err)
{
    while (bytes.size) {
        bool is_whole = memchr(bytes.data, '\n', bytes.size);
        buf_add(&r->line, slice_take_until(&bytes, '\n'));
        if (!buf_check(&r->line, "an event", err)) {
            *r->version = '\0';
            return false;
        }
        if (!is_whole || !r->line.size)
            continue;
        json_t *event = json_loadb(r->line.data, r->line.size, 0, NULL);
        bool ok = take_event(r, event, err);
        json_decref(event);
        buf_clear(&r->line);
        if (!ok)
            return false;
    }
    return true;
}

void reflection_end_events(struct reflection *r)
{
    buf_clear(&r->line);
}
