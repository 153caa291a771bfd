#include "engine/train/checkpoint.h"

#include <assert.h>
#include <dirent.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"

#define MAX_TENSORS 8
#define SUFFIX ".checkpoint"
#define NO_STEP UINT64_MAX

static const struct document_format checkpoint_format = {"trainyard-checkpoint", 1};

struct checkpointer {
    const char *folder, *series;
    pthread_t thread;
    bool has_thread;
    atomic_bool writing;

    /* The thread's, from checkpointer_save until it is joined. */
    uint64_t step;
    json_t *document;
    struct stored_tensor tensors[MAX_TENSORS];
    size_t tensor_count;
    char *snapshot;
    size_t snapshot_capacity;
    bool failed;
    struct err err;
};

struct checkpointer *checkpointer_new(const char *folder, const char *series)
{
    struct checkpointer *c = NEW(struct checkpointer);
    c->folder = folder;
    c->series = series;
    return c;
}

void checkpointer_free(struct checkpointer *c)
{
    if (!c)
        return;
    if (c->has_thread)
        pthread_join(c->thread, NULL);
    json_decref(c->document);
    free(c->snapshot);
    free(c);
}

json_t *checkpoint_document_new(void)
{
    return document_new(&checkpoint_format);
}

static struct path path_of(const struct checkpointer *c, uint64_t step)
{
    return path_format("%s/%s-%llu" SUFFIX, c->folder, c->series, (unsigned long long)step);
}

/* The highest step below `limit` that has a file, or NO_STEP. */
static uint64_t newest_below(const struct checkpointer *c, uint64_t limit)
{
    uint64_t newest = NO_STEP;
    DIR *folder = opendir(c->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *dash = strrchr(entry->d_name, '-');
        uint64_t step = dash ? strtoull(dash + 1, NULL, 10) : NO_STEP;
        if (step < limit && (newest == NO_STEP || step > newest) &&
            strcmp(entry->d_name, path_name(path_of(c, step).text)) == 0)
            newest = step;
    }
    if (folder)
        closedir(folder);
    return newest;
}

/* `ending` is what follows the suffix, as an fnmatch pattern. */
static void remove_series(const char *folder, const char *series, const char *ending)
{
    folder_remove_matching(folder, path_format("%s-[0-9]*" SUFFIX "%s", series, ending).text);
}

bool checkpoints_exist(const char *folder, const char *series)
{
    return newest_below(&(struct checkpointer){.folder = folder, .series = series}, NO_STEP) !=
           NO_STEP;
}

void checkpoints_remove(const char *folder, const char *series)
{
    remove_series(folder, series, "");
    remove_series(folder, series, ".partial");
}

static void *write_snapshot(void *argument)
{
    struct checkpointer *c = argument;
    c->failed = !safetensors_save(path_of(c, c->step).text, c->document, c->tensors,
                                  c->tensor_count, &c->err);
    uint64_t old = c->failed ? NO_STEP : newest_below(c, c->step);
    while (old != NO_STEP && (old = newest_below(c, old)) != NO_STEP)
        unlink(path_of(c, old).text);
    atomic_store(&c->writing, false);
    return NULL;
}

bool checkpointer_is_writing(const struct checkpointer *c)
{
    return atomic_load(&c->writing);
}

bool checkpointer_wait(struct checkpointer *c, struct err *err)
{
    if (c->has_thread)
        pthread_join(c->thread, NULL);
    c->has_thread = false;
    if (!c->failed)
        return true;
    *err = c->err;
    return err_wrap(err, "saving a checkpoint failed, and the earlier ones are untouched");
}

static bool take_snapshot(struct checkpointer *c, const struct stored_tensor *tensors, size_t count,
                          struct err *err)
{
    assert(count <= MAX_TENSORS);
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += stored_tensor_bytes(&tensors[i]);
    if (!c->snapshot || size > c->snapshot_capacity) {
        free(c->snapshot);
        c->snapshot_capacity = size;
        c->snapshot = mem_large(size, 1, "a checkpoint", err);
        if (!c->snapshot)
            return false;
    }
    char *to = c->snapshot;
    for (size_t i = 0; i < count; i++) {
        c->tensors[i] = tensors[i];
        c->tensors[i].data = to;
        to = mempcpy(to, tensors[i].data, stored_tensor_bytes(&tensors[i]));
    }
    c->tensor_count = count;
    return true;
}

bool checkpointer_save(struct checkpointer *c, uint64_t step, json_t *document,
                       const struct stored_tensor *tensors, size_t count, struct err *err)
{
    bool ok = checkpointer_wait(c, err);
    json_decref(c->document);
    c->document = document;
    c->step = step;
    if (!ok || !take_snapshot(c, tensors, count, err))
        return false;
    atomic_store(&c->writing, true);
    c->has_thread = thread_start(&c->thread, "checkpoint", write_snapshot, c, err);
    return c->has_thread;
}

bool checkpointer_open_newest(const struct checkpointer *c, struct safetensors *file,
                              struct err *err)
{
    *file = (struct safetensors){0};
    remove_series(c->folder, c->series, ".partial");
    for (uint64_t step = NO_STEP; (step = newest_below(c, step)) != NO_STEP;) {
        struct path path = path_of(c, step);
        if (safetensors_open(file, path.text, &checkpoint_format, err))
            return true;
        safetensors_close(file);
        if (err->code != ERR_DATA_LOSS)
            return false;
        log_warning("%s; going back to %s", err->message,
                    newest_below(c, step) == NO_STEP ? "the start" : "the checkpoint before it");
        unlink(path.text);
    }
    return true;
}
