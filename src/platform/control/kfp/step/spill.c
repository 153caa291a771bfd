#include "platform/control/kfp/step/spill.h"

#include "platform/bucket/writes.h"
#include "platform/control/expansion.h"
#include "platform/control/kfp/step/value.h"

#define LONGEST_ARGUMENT (100 * KIB)
#define FILE_NAME ".executor_input.json" /* no output's name starts with a dot */
#define MODULE "kfp.dsl.executor_main"
#define FLAG "--executor_input"
#define READER                                                                                     \
    "import pathlib, runpy, sys; i = sys.argv.index(\"" FLAG "\") + 1; "                           \
    "sys.argv[i] = pathlib.Path(sys.argv[i]).read_text(\"utf-8\"); "                               \
    "runpy.run_module(\"" MODULE "\", run_name=\"__main__\", alter_sys=True)"

/* The word after the first that is `word`, or NULL. */
static json_t *word_after(const json_t *words, const char *word)
{
    for (size_t i = 0; i < json_array_size(words); i++)
        if (slice_equal(json_slice(json_array_get(words, i)), slice_of(word)))
            return json_array_get(words, i + 1);
    return NULL;
}

/* A lightweight component runs the module from a script, and a containerized one directly. */
static bool call_reader(json_t *command)
{
    for (size_t i = 1; i < json_array_size(command); i++) {
        json_t *before = json_array_get(command, i - 1);
        const char *word = json_string_value(json_array_get(command, i));
        const char *call = strstr(word, "python3 -m " MODULE " ");
        if (slice_equal(json_slice(before), SLICE("-m")) && strcmp(word, MODULE) == 0) {
            json_string_set(before, "-c");
            return json_array_set_new(command, i, json_string(READER)) == 0;
        }
        if (call && slice_equal(json_slice(before), SLICE("-ec")))
            return json_array_set_new(command, i,
                                      json_sprintf("%.*spython3 -c '%s'%s", (int)(call - word),
                                                   word, READER,
                                                   strstr(call, MODULE) + strlen(MODULE))) == 0;
    }
    return false;
}

static bool store(struct buckets *buckets, const struct step *s, const char *uri,
                  const json_t *value, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(SIZE_MAX / 2);
    value_add_text(&text, value);
    struct slice bucket_name, name;
    struct bucket bucket = {0};
    struct draft draft = {0};
    struct object object = {0};
    bool ok = bucket_uri_parse(uri, &bucket_name, &name, err) &&
              bucket_find_in_project(buckets, &s->authority.project, bucket_name, &bucket, err) &&
              draft_open(&draft, buckets, err) && draft_add(&draft, buf_slice(&text), err) &&
              object_publish(&bucket, &(struct object_plan){name.data}, &draft, &(struct change){0},
                             &object, err);
    object_fini(&object);
    draft_discard(&draft);
    bucket_fini(&bucket);
    buf_fini(&text);
    return ok || err_wrap(err, "its executor input");
}

bool spill_executor_input(struct buckets *buckets, const struct step *s,
                          const json_t *executor_input, json_t *container, struct err *err)
{
    json_t *argument = word_after(json_object_get(container, "args"), FLAG);
    if (json_string_length(argument) <= LONGEST_ARGUMENT ||
        !call_reader(json_object_get(container, "command")))
        return true;
    struct path uri = path_join(s->folder, FILE_NAME);
    struct buf word = BUF_WITH_LIMIT(SIZE_MAX / 2);
    expansion_add_text(&word, slice_of(path_format("/gcs/%s", uri.text + strlen("gs://")).text));
    json_string_set(argument, buf_string(&word));
    buf_fini(&word);
    return store(buckets, s, uri.text, executor_input, err);
}
