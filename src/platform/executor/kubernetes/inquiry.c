#include "platform/executor/kubernetes/inquiry.h"

#include "base/encoding.h"
#include "base/file.h"

#define LOG_LINES 40
#define LOG_MAX_BYTES 262144
#define MOST_EVENTS 50

static struct path escaped(const char *name)
{
    struct buf text = BUF_WITH_LIMIT(PATH_MAX);
    url_encode(&text, slice_of(name), "");
    struct path path = path_format("%s", buf_string(&text));
    buf_fini(&text);
    return path;
}

bool inquiry_log(struct kube_api *api, const char *pod, const char *container, int lines,
                 struct slice *log, struct err *err)
{
    struct path path =
        path_format("%s/%s/log?container=%s&tailLines=%d&limitBytes=%d", PODS_PATH,
                    escaped(pod).text, escaped(container).text, lines, LOG_MAX_BYTES);
    struct kube_request request = {"GET", path.text};
    bool ok = kube_api_send(api, &request, err);
    *log = ok ? slice_trim(request.answer) : SLICE("");
    return ok;
}

/* They come in the order of their names, which end in their times. */
static void add_events(struct kube_api *api, const char *subject, json_t *news)
{
    struct path path = path_format("%s?limit=%d&fieldSelector=involvedObject.name%%3D%s",
                                   EVENTS_PATH, MOST_EVENTS, escaped(subject).text);
    struct err ignored;
    json_t *list = kube_api_json(api, &(struct kube_request){"GET", path.text}, &ignored);
    const json_t *events = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const char *reason = json_get_string(event, "reason"),
                   *message = json_get_string(event, "message");
        json_array_append_new(json_object_get(news, "lines"),
                              json_sprintf("Kubernetes, of %s: %s: %s", subject, reason, message));
        bool is_amiss = strcmp(json_get_string(event, "type"), "Warning") == 0 &&
                        strcmp(reason, "FailedScheduling") != 0; /* which is over by now */
        if (is_amiss || strcmp(reason, "Pulling") == 0)
            json_object_set_new(news, "clause", json_string(message));
    }
    json_decref(list);
}

static void add_log(struct kube_api *api, struct lead lead, json_t *news)
{
    struct slice log;
    struct err ignored;
    (void)!inquiry_log(api, lead.subject, lead.container, LOG_LINES, &log, &ignored);
    while (log.size) {
        json_t *line = json_of_slice(slice_take_until(&log, '\n'));
        json_array_append_new(json_object_get(news, "lines"),
                              json_sprintf("%s: %s", lead.container, json_string_value(line)));
        json_object_set_new(news, "clause", line);
    }
}

json_t *inquiry_follow(struct kube_api *api, struct lead lead)
{
    json_t *news = json_pack("{ss s[]}", "clause", "", "lines");
    add_events(api, lead.subject, news);
    if (lead.container)
        add_log(api, lead, news);
    return news;
}
