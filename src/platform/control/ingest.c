#include "platform/control/ingest.h"

#include "base/mem.h"
#include "platform/access/credentials.h"
#include "platform/control/severity.h"

#define BATCH_BYTES (64 * KIB) /* shared among the replicas */
#define LEAST_SHARE_BYTES KIB

struct batch_line {
    size_t number;
    const char *task;
    int64_t sort_time_us; /* never less than that of the replica's line before */
    int64_t time_us;
    enum severity severity;
    struct slice text;
};

struct reader {
    struct log_batch *batch;
    struct replica *replica;
    int64_t latest_us;
    struct buf text;
};

void log_batch_fini(struct log_batch *batch)
{
    free(batch->lines);
    arena_fini(&batch->texts);
}

static void take_line(void *context, enum log_stream stream, int64_t time_us, struct slice line)
{
    struct reader *r = context;
    struct log_batch *b = r->batch;
    if (b->count == b->capacity) {
        b->capacity = MAX(2 * b->count, 64);
        b->lines = mem_resize(b->lines, b->count, b->capacity, sizeof *b->lines);
    }
    buf_clear(&r->text);
    enum severity severity = severity_of_line(stream, line, &r->replica->in_traceback, &r->text);
    credentials_hide_tokens(&r->text); /* or `env` would lend the job's to every viewer */
    r->latest_us = MAX(r->latest_us, time_us);
    b->lines[b->count] =
        (struct batch_line){b->count, r->replica->name, r->latest_us,
                            time_us,  severity,         arena_copy(&b->texts, buf_slice(&r->text))};
    b->count++;
}

/* An executor may give less than was asked for, so only an empty read shows that a log is drained.
 */
static void read_replica(struct executor *e, const char *gang, size_t share, struct reader *r)
{
    uint64_t *offset = &r->replica->log_offset, first = *offset, before;
    do {
        before = *offset;
        e->read_log(e, gang, r->replica->name, offset, share - (before - first), take_line, r);
    } while (*offset != before && *offset - first < share);
    r->replica->has_changed |= *offset != first;
    r->batch->is_cut_short |= *offset != before;
}

void ingest_read(struct executor *e, struct attempt *a, struct log_batch *batch)
{
    struct reader reader = {.batch = batch, .text = BUF_WITH_LIMIT(64 * MIB)};
    size_t share = MAX(BATCH_BYTES / a->count, LEAST_SHARE_BYTES);
    for (size_t i = 0; i < a->count; i++) {
        reader.replica = &a->replicas[i];
        reader.latest_us = 0;
        read_replica(e, a->gang.text, share, &reader);
    }
    buf_fini(&reader.text);
}

static int compare_lines(const void *left, const void *right)
{
    const struct batch_line *a = left, *b = right;
    if (a->sort_time_us != b->sort_time_us)
        return a->sort_time_us < b->sort_time_us ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

void ingest_store(struct txn *t, const struct workload *w, struct log_batch *batch,
                  const struct remark *remarks)
{
    if (w->is_muted)
        return;
    if (batch->count > 1)
        qsort(batch->lines, batch->count, sizeof *batch->lines, compare_lines);
    for (size_t i = 0; i < batch->count; i++) {
        const struct batch_line *line = &batch->lines[i];
        if (!w->kind->hear || !w->kind->hear(t, w, line->task, line->text))
            logs_add(t, &(struct log_line){w->project.number, w->log, line->task, line->time_us,
                                           line->severity, line->text});
        for (; remarks; remarks = remarks->next)
            logs_add(t, &(struct log_line){w->project.number, w->log, SERVICE_TASK, line->time_us,
                                           remarks->severity, slice_of(remarks->text)});
    }
    if (batch->count && w->kind->is_service)
        logs_trim(t, w->log, SERVICE_LOG_LINES);
}
