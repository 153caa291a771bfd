#include "support/sample_bucket.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/tree.h"
#include "support/scratch.h"

static void check(bool ok, const struct err *err)
{
    if (!ok) {
        fprintf(stderr, "%s\n", err->message);
        abort();
    }
}

static void open_store(struct sample_bucket *s)
{
    struct err err;
    s->store = s->bucket.store =
        buckets_open(s->db, scratch_path("site/buckets").text, &s->backings, &err);
    check(s->store, &err);
}

int sample_bucket_open(void **state)
{
    struct sample_bucket *s = *state = NEW(struct sample_bucket);
    struct err err;
    check(folder_create(scratch_path("site").text, &err), &err);
    s->db = db_open(scratch_path("site/db").text, &err);
    check(s->db, &err);
    open_store(s);

    struct project project;
    struct txn *t = db_begin_write(s->db);
    json_t *settings = json_object();
    check(db_end(t, project_ensure(t, SLICE("demo"), &project, &err), &err) &&
              bucket_create(s->store, &project, "data", settings, &(struct change){0}, &s->bucket,
                            &err),
          &err);
    json_decref(settings);
    return 0;
}

int sample_bucket_close(void **state)
{
    struct sample_bucket *s = *state;
    bucket_fini(&s->bucket);
    buckets_close(s->store);
    db_close(s->db);
    free(s);
    struct err err;
    check(tree_remove(scratch_path("site").text, &err), &err);
    return 0;
}

void sample_bucket_restart(struct sample_bucket *s)
{
    buckets_close(s->store);
    open_store(s);
}

struct path sample_bucket_path(const char *name)
{
    return path_join(scratch_path("site/buckets/demo/data").text, name);
}

void sample_bucket_write(const char *name, const char *contents)
{
    struct path path = sample_bucket_path(name);
    struct path folder = path_format("%.*s", (int)(path_name(path.text) - path.text), path.text);
    struct err err;
    check(folder_create(folder.text, &err), &err);
    FILE *file = fopen(path.text, "we");
    check((file && fputs(contents, file) >= 0 && fclose(file) == 0) ||
              err_system(&err, "cannot write %s", path.text),
          &err);
}

bool sample_bucket_put(const struct sample_bucket *s, const char *name, const char *contents,
                       const struct change *change, struct err *err)
{
    struct object_plan plan = {name, json_pack("{s:s}", "note", contents)};
    struct draft draft;
    struct object object = {0};
    bool ok = draft_open(&draft, s->store, err) && draft_add(&draft, slice_of(contents), err) &&
              object_publish(&s->bucket, &plan, &draft, change ? change : &(struct change){0},
                             &object, err);
    object_fini(&object);
    draft_discard(&draft);
    json_decref(plan.attributes);
    return ok;
}
