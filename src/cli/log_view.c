#include "cli/log_view.h"

#include "base/text.h"

#define PAGE_SIZE 1000

static void show_entry(const struct log_query *q, json_t *entry)
{
    struct log_view *view = q->view;
    const char *id = json_get_string(entry, "insertId");
    if (strcmp(id, view->last_id) > 0)
        snprintf(view->last_id, sizeof view->last_id, "%s", id);
    if (view->collected) {
        json_array_append(view->collected, entry);
        return;
    }
    const json_t *labels = json_object_get(json_object_get(entry, "resource"), "labels");
    const json_t *serving = json_object_get(entry, "labels");
    const char *task = json_object_get(serving, "replica_id")
                           ? json_get_string(serving, "replica_id")
                           : json_get_string(labels, "task_name");
    struct buf line = BUF_WITH_LIMIT(16 * MIB);
    if (view->timestamps)
        buf_printf(&line, "%s %-7s ", json_get_string(entry, "timestamp"),
                   json_get_string(entry, "severity"));
    if (view->source)
        buf_printf(&line, "[%s] ", text_shown(slice_of(view->source)).text);
    if (q->has_replicas || strcmp(task, "service") == 0)
        buf_printf(&line, "[%s] ", task);
    struct slice text = json_slice(json_object_get(entry, "textPayload"));
    do {
        text_add_printable(&line, slice_take_until(&text, '\t'));
        buf_add_char(&line, text.size ? '\t' : '\n');
    } while (text.size);
    fwrite(line.data, 1, line.size, view->out);
    buf_fini(&line);
}

static json_t *new_log_request(const struct log_query *q, bool newest_first)
{
    struct buf filter = BUF_WITH_LIMIT(MIB);
    buf_printf(&filter, "%s", q->subject);
    if (*q->view->last_id)
        buf_printf(&filter, " AND insertId>\"%s\"", q->view->last_id);
    if (q->view->filter)
        buf_printf(&filter, " AND (%s)", q->view->filter);
    json_t *request =
        json_pack("{s[s+] so ss si}", "resourceNames", "projects/", q->project, "filter",
                  json_of_slice(buf_slice(&filter)), "orderBy",
                  newest_first ? "timestamp desc" : "timestamp asc", "pageSize", PAGE_SIZE);
    buf_fini(&filter);
    return request;
}

/* A tail is fetched backwards, so it is held. */
bool log_query_show(const struct log_query *q, struct err *err)
{
    size_t tail = *q->view->last_id ? 0 : q->view->tail;
    json_t *request = new_log_request(q, tail > 0), *held = json_array(), *page;
    bool more = true;
    while (more &&
           (page = remote_ask(q->remote, "POST", json_incref(request), err, "/v2/entries:list"))) {
        json_t *entries = json_object_get(page, "entries");
        for (size_t i = 0; !tail && i < json_array_size(entries); i++)
            show_entry(q, json_array_get(entries, i));
        if (tail)
            json_array_extend(held, entries);
        more = json_object_set(request, "pageToken", json_object_get(page, "nextPageToken")) == 0 &&
               (!tail || json_array_size(held) < tail);
        json_decref(page);
    }
    for (size_t i = MIN(json_array_size(held), tail); !more && i-- > 0;)
        show_entry(q, json_array_get(held, i));
    fflush(q->view->out);
    json_decref(held);
    json_decref(request);
    return !more;
}
