#include "platform/registry/survey.h"

#include "base/mem.h"
#include "platform/bucket/listing.h"

static bool add(struct survey *s, const struct object *object, size_t folder_size, struct err *err)
{
    if (s->count == SURVEY_MAX_FILES)
        return err_set(err, ERR_INVALID_ARGUMENT, "a model can have at most %d files",
                       SURVEY_MAX_FILES);
    if (s->count == s->capacity) {
        s->capacity = MAX(2 * s->capacity, 16);
        s->files = mem_resize(s->files, s->count, s->capacity, sizeof *s->files);
    }
    const char *name = arena_copy(&s->arena, slice_of(object->name)).data;
    /* A store's own times are only to the second. */
    int64_t written_us =
        bucket_is_hosted(&s->bucket) ? object->update_time_us : object->file.ctime_ns / 1000;
    s->files[s->count++] =
        (struct surveyed_file){name, name + folder_size, object->file, written_us};
    s->bytes += MIN((uint64_t)object->file.size, UINT64_MAX - s->bytes);
    return true;
}

static bool add_folder(struct survey *s, const char *folder, struct err *err)
{
    struct listing_query query = {.prefix = folder, .max_entries = LISTING_MAX_ENTRIES};
    bool ok;
    do {
        struct listing page = {0};
        ok = listing_read(&s->bucket, &query, &page, err);
        for (size_t i = 0; ok && i < page.object_count; i++)
            ok = name_is_folder(page.objects[i].name) ||
                 add(s, &page.objects[i], strlen(folder), err);
        query.resume_at =
            page.resume_at ? arena_copy(&s->arena, slice_of(page.resume_at)).data : NULL;
        listing_fini(&page);
    } while (ok && query.resume_at);
    return ok;
}

bool survey_take(struct survey *s, struct buckets *buckets, const struct project *project,
                 const char *uri, struct err *err)
{
    struct slice bucket, name; /* the name runs to the end of the URI */
    if (!bucket_uri_parse(uri, &bucket, &name, err) ||
        !bucket_find_in_project(buckets, project, bucket, &s->bucket, err))
        return false;
    if (name.size == 0 || name_is_folder(name.data))
        return add_folder(s, name.data, err);

    struct object object = {0};
    bool ok =
        object_get(&s->bucket, name.data, &(struct conditions){0}, 0, &object, NULL, err)
            ? add(s, &object, name_folder(name).size, err)
            : err->code == ERR_NOT_FOUND && add_folder(s, path_format("%s/", name.data).text, err);
    object_fini(&object);
    return ok;
}

void survey_fini(struct survey *s)
{
    bucket_fini(&s->bucket);
    free(s->files);
    arena_fini(&s->arena);
}

void survey_settle(const struct survey *s)
{
    for (size_t i = 0; i < s->count; i++)
        file_mark_settle(&s->files[i].mark);
}

const char *survey_difference(const struct survey *before, const struct survey *after)
{
    for (size_t i = 0; i < MIN(before->count, after->count); i++) {
        const struct surveyed_file *was = &before->files[i], *is = &after->files[i];
        int order = strcmp(was->name, is->name);
        if (order != 0 || memcmp(&was->mark, &is->mark, sizeof was->mark) != 0)
            return order < 0 ? was->name : is->name;
    }
    if (before->count == after->count)
        return NULL;
    return before->count > after->count ? before->files[after->count].name
                                        : after->files[before->count].name;
}
