#include "platform/executor/remote/whereabouts.h"

#include "base/log.h"
#include "platform/executor/wanted.h"

static const struct document_format format = {"trainyard-whereabouts", 1};

void whereabouts_init(struct whereabouts *w, const char *file)
{
    struct err ignored;
    json_t *document = document_load(&format, file, &ignored);
    json_t *names = json_object_get(document, "names");
    *w = (struct whereabouts){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                              path_format("%s", file),
                              json_is_object(names) ? json_incref(names) : json_object()};
    json_decref(document);
}

void whereabouts_fini(struct whereabouts *w)
{
    json_decref(w->names);
}

/* Takes the value. Objects keep the order in which their members were added. */
static void set_latest(json_t *object, const char *key, json_t *value, size_t most)
{
    json_object_del(object, key);
    json_object_set_new(object, key, value);
    if (json_object_size(object) > most)
        json_object_del(object, json_object_iter_key(json_object_iter(object)));
}

static struct path key_of(const char *project, const char *name)
{
    return path_format("%s %s", project, name);
}

void whereabouts_note(struct whereabouts *w, const char *project, const char *node, json_t *held)
{
    if (!json_object_size(held))
        return;
    pthread_mutex_lock(&w->saving);
    pthread_mutex_lock(&w->lock);
    const char *name;
    json_t *bytes;
    json_object_foreach(held, name, bytes) {
        struct path key = key_of(project, name);
        json_t *known = json_object_get(w->names, key.text);
        json_t *nodes = json_is_object(known) ? json_incref(known) : json_object();
        set_latest(nodes, node, json_of_count(json_get_count(held, name)), WHEREABOUTS_MAX_NODES);
        set_latest(w->names, key.text, nodes, WHEREABOUTS_MAX_NAMES);
    }
    json_t *document = document_new(&format);
    json_object_set_new(document, "names", json_deep_copy(w->names));
    pthread_mutex_unlock(&w->lock);
    struct err err;
    if (!document_save(document, w->file.text, &err))
        log_warning("%s", err.message);
    json_decref(document);
    pthread_mutex_unlock(&w->saving);
}

/* Of two that hold as much, the one that had it later. */
static json_t *new_ranking(json_t *totals)
{
    json_t *ranking = json_array(), *bytes;
    const char *node;
    json_object_foreach(totals, node, bytes) {
        size_t place = 0;
        while (place < json_array_size(ranking) &&
               json_get_count(totals, json_string_value(json_array_get(ranking, place))) >
                   json_get_count(totals, node))
            place++;
        if (place < WHEREABOUTS_MAX_NODES)
            json_array_insert_new(ranking, place, json_string(node));
        json_array_remove(ranking, WHEREABOUTS_MAX_NODES);
    }
    return ranking;
}

json_t *whereabouts_rank(struct whereabouts *w, const struct gang_plan *plan)
{
    struct strset names = {0};
    for (size_t i = 0; i < plan->replica_count; i++)
        wanted_by_replica(&plan->replicas[i], &names);
    json_t *totals = json_object(), *bytes;
    const char *node;
    pthread_mutex_lock(&w->lock);
    for (uint32_t i = 0; i < names.count; i++) {
        json_t *nodes =
            json_object_get(w->names, key_of(plan->project_id, names.items[i].data).text);
        json_object_foreach(nodes, node, bytes)
            json_object_set_new(
                totals, node,
                json_of_count(json_get_count(totals, node) + json_get_count(nodes, node)));
    }
    pthread_mutex_unlock(&w->lock);
    json_t *ranking = json_object_size(totals) ? new_ranking(totals) : NULL;
    json_decref(totals);
    strset_fini(&names);
    return ranking;
}
