#include "cli/pool_client.h"

#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/stop.h"
#include "platform/control/pool/shapes.h"

#define POLL_MS 50
#define PATIENCE_SECONDS 1.0 /* before it says what it waits for */

json_t *pool_client_get(struct remote *r, const char *word, struct err *err)
{
    return resource_client_find(r, POOLS_KEY, "pool", word, err);
}

json_t *pool_client_details(struct remote *r, const char *name, struct err *err)
{
    return remote_ask(r, "GET", NULL, err, "/trainyard/v1/%s", name);
}

struct waiter {
    struct remote *remote;
    struct path operation, told;
};

static void tell_why(void *context)
{
    struct waiter *w = context;
    struct err ignored;
    json_t *operation = remote_ask(w->remote, "GET", NULL, &ignored, "/v1/%s", w->operation.text);
    const char *why = json_get_string(json_object_get(operation, "metadata"), "progressMessage");
    if (*why && strcmp(why, w->told.text) != 0 && !json_object_get(operation, "done")) {
        log_info("%s", why);
        w->told = path_format("%s", why);
    }
    json_decref(operation);
}

json_t *pool_client_wait(struct remote *r, json_t *operation, struct err *err)
{
    struct waiter w = {r, path_format("%s", json_get_string(operation, "name"))};
    return resource_client_wait(r, operation, &(struct operation_watch){tell_why, &w}, err);
}

bool pool_client_wait_for_warmth(struct remote *r, const char *name, struct err *err)
{
    bool has_told = false;
    for (double start = clock_seconds(); stop_check(err); poll(NULL, 0, POLL_MS)) {
        json_t *details = pool_client_details(r, name, err);
        if (!details)
            return false;
        bool is_warming = json_is_true(json_object_get(details, "isWarming"));
        json_decref(details);
        if (!is_warming)
            return true;
        if (!has_told && clock_seconds() > start + PATIENCE_SECONDS) {
            log_info("The pool takes jobs, and is warming up; Ctrl-C leaves it to that.");
            has_told = true;
        }
    }
    return false;
}

static const char *keep(struct remote *r, const char *text)
{
    return text ? arena_copy(&r->arena, slice_of(text)).data : NULL;
}

bool pool_client_defaults(struct remote *r, const char *word, struct pool_defaults *out,
                          struct err *err)
{
    json_t *pool = pool_client_get(r, word, err);
    json_t *details = pool ? pool_client_details(r, json_get_string(pool, "name"), err) : NULL;
    bool ok = details != NULL;
    if (ok) {
        const json_t *images = json_object_get(json_object_get(details, "options"), "images");
        struct shape first = shape_at(pool, 0);
        *out = (struct pool_defaults){keep(r, resource_id(pool)),
                                      resource_region(r, pool),
                                      keep(r, first.machine_type),
                                      {keep(r, first.accelerator), first.accelerator_count},
                                      keep(r, json_string_value(json_array_get(images, 0)))};
    }
    json_decref(details);
    json_decref(pool);
    return ok;
}
