#include "platform/bucket/janitor.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/mem.h"
#include "base/thread.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/records.h"
#include "platform/bucket/store.h"
#include "platform/bucket/uploads.h"

#define FIRST_ROUND_SECONDS 60
#define ROUND_SECONDS 3600
#define ROWS_PER_COMMIT 256

struct janitor {
    struct buckets *store;
    pthread_t thread;
    sem_t wake;
    atomic_bool is_stopping;
};

/* The sweep's place among the rows, and the names there that have no file. */
struct sweep {
    struct bucket bucket;
    char name[OBJECT_NAME_MAX + 1];
    struct arena arena;
    const char *missing[ROWS_PER_COMMIT];
    size_t missing_count;
};

static bool is_missing(const struct bucket *bucket, const char *name)
{
    struct stat status;
    return !beneath_stat(bucket_root(bucket), bucket_path(bucket, name).text, &status) &&
           beneath_was_absent();
}

/* Returns whether the bucket may have more rows. */
static bool find_missing(struct sweep *s)
{
    struct txn *t = db_begin_read(s->bucket.store->db);
    struct cursor c = sql_query(
        t, "SELECT DISTINCT name FROM objects WHERE bucket = ? AND name > ? ORDER BY 1 LIMIT ?",
        sql_int(s->bucket.id), sql_text(s->name), sql_int(ROWS_PER_COMMIT));
    size_t seen = 0;
    for (; cursor_next(&c); seen++) {
        snprintf(s->name, sizeof s->name, "%s", cursor_text(&c, 0));
        if (is_missing(&s->bucket, s->name))
            s->missing[s->missing_count++] = arena_copy(&s->arena, slice_of(s->name)).data;
    }
    struct err ignored; /* the next round tries again */
    return db_end(t, seen == ROWS_PER_COMMIT, &ignored);
}

/* Under a hold, since a writer's row comes before its file. */
static void forget_missing(struct sweep *s)
{
    struct buckets *store = s->bucket.store;
    struct hold hold = {s->bucket.id};
    hold_take(&store->holds, &hold);
    for (size_t i = 0; i < s->missing_count; i++)
        if (!is_missing(&s->bucket, s->missing[i]))
            s->missing[i] = NULL;
    struct txn *t = db_begin_write(store->db);
    for (size_t i = 0; i < s->missing_count; i++)
        if (s->missing[i])
            record_forget(t, &s->bucket, s->missing[i], 0, INT64_MAX);
    records_end_optional(t);
    hold_release(&store->holds, &hold);
    arena_fini(&s->arena);
    s->arena = (struct arena){0};
    s->missing_count = 0;
}

static bool next_bucket(struct bucket *bucket)
{
    struct txn *t = db_begin_read(bucket->store->db);
    struct cursor c = sql_query(t, "SELECT min(id) FROM buckets WHERE id > ?", sql_int(bucket->id));
    bucket->id = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    struct err none;
    return db_end(t, bucket_reload(t, bucket, &none), &none);
}

void janitor_sweep(struct janitor *janitor, int64_t now_us)
{
    uploads_expire(janitor->store, now_us);
    uploads_unload_idle(janitor->store, now_us - ROUND_SECONDS * SECOND_US);

    struct sweep s = {.bucket.store = janitor->store};
    while (!janitor->is_stopping && next_bucket(&s.bucket)) {
        *s.name = '\0';
        if (s.bucket.backing) /* it may not answer, and a row whose object has gone does no harm */
            continue;
        /* If the whole folder is away, its disk may be too, and the files may come back. */
        for (bool more = !is_missing(&s.bucket, ""); more && !janitor->is_stopping;) {
            more = find_missing(&s);
            if (s.missing_count)
                forget_missing(&s);
        }
    }
    bucket_fini(&s.bucket);
}

static void *run(void *argument)
{
    struct janitor *janitor = argument;
    for (time_t seconds = FIRST_ROUND_SECONDS;; seconds = ROUND_SECONDS) {
        sem_timedwait(&janitor->wake, &(struct timespec){.tv_sec = time(NULL) + seconds});
        if (janitor->is_stopping)
            return NULL;
        janitor_sweep(janitor, timestamp_now());
    }
}

struct janitor *janitor_start(struct buckets *store, struct err *err)
{
    struct janitor *janitor = NEW(struct janitor);
    janitor->store = store;
    sem_init(&janitor->wake, 0, 0);
    if (thread_start(&janitor->thread, "bucket-janitor", run, janitor, err))
        return janitor;
    free(janitor);
    return NULL;
}

void janitor_stop(struct janitor *janitor)
{
    if (!janitor)
        return;
    janitor->is_stopping = true;
    sem_post(&janitor->wake);
    pthread_join(janitor->thread, NULL);
    sem_destroy(&janitor->wake);
    free(janitor);
}
