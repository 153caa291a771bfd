#include "platform/control/metrics/haul.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "platform/control/tensorboard/tensorboard.h"

#define MAX_WARNINGS 20
#define CATCH_MAX_BYTES (64 * MIB) /* more than a window can hold */
#define TOP_RUN "default"          /* as Google's uploader calls it */

struct catch
{
    struct buf points;
    bool is_declared; /* some value has said that the tag is a scalar's */
};

static struct catch *catch_at(const struct haul *haul, size_t index)
{
    return (struct catch *)haul->catches.data + index;
}

void haul_fini(struct haul *haul)
{
    for (size_t i = 0; i < haul->catches.size / sizeof(struct catch); i++)
        buf_fini(&catch_at(haul, i)->points);
    buf_fini(&haul->catches);
    strset_fini(&haul->tags);
}

static bool is_fit_tag(struct slice tag)
{
    return tag.size && tag.size <= TAG_MAX_BYTES && !memchr(tag.data, 0, tag.size) &&
           text_utf8_prefix(tag) == tag.size;
}

/* It keeps more tags than a job may have, so that storing them finds that there are too many. */
static struct catch *find_catch(struct haul *haul, struct slice tag)
{
    uint32_t index = strset_find(&haul->tags, tag);
    if (index != STRSET_NONE)
        return catch_at(haul, index);
    haul->has_bad_tag |= !is_fit_tag(tag);
    if (!is_fit_tag(tag) || haul->tags.count > 2 * JOB_MAX_METRICS)
        return NULL;
    struct catch catch = {BUF_WITH_LIMIT(CATCH_MAX_BYTES)};
    haul->catches.limit = CATCH_MAX_BYTES;
    buf_add(&haul->catches, (struct slice){(const char *)&catch, sizeof catch});
    return haul->catches.failed ? NULL : catch_at(haul, strset_add(&haul->tags, tag));
}

bool haul_add(struct haul *haul, struct event event)
{
    if (event.is_start && haul->point_count)
        return false;
    if (event.is_start) {
        haul->start_step = haul->rewinds ? MIN(haul->start_step, event.step) : event.step;
        haul->rewinds = true;
    }
    for (struct event_scalar scalar; events_take_scalar(&event, &scalar);) {
        struct catch *catch = find_catch(haul, scalar.tag);
        if (!catch)
            continue;
        struct series_point point = {event.step, event.time_us, scalar.value};
        buf_add(&catch->points, (struct slice){(const char *)&point, sizeof point});
        catch->is_declared |= !scalar.is_presumed;
        haul->point_count++;
    }
    return true;
}

void source_warn(struct txn *t, const struct event_source *source, const char *format, ...)
{
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    sql_run(t,
            "INSERT OR IGNORE INTO event_warnings SELECT workload, ?2 FROM event_sources WHERE "
            "workload = ?1 AND (SELECT count(*) FROM event_warnings WHERE workload = ?1) < ?3",
            sql_int(source->workload), sql_text(text), sql_int(MAX_WARNINGS));
}

/* Where a haul goes. */
struct landing {
    struct txn *txn;
    const struct event_source *source;
    struct slice run;
    struct path copy; /* the Tensorboard run that gets the points too, or "" */
};

static bool find_copy(struct landing *l, struct err *err)
{
    const struct event_source *source = l->source;
    if (!tensorboard_is_beside(l->txn, source->tensorboard, source->job))
        return true;
    const char *job_id = path_name(source->job);
    struct path experiment = path_format("%s/experiments/%s", source->tensorboard, job_id);
    struct slice title = l->run.size ? l->run : SLICE(TOP_RUN);
    return tensorboard_ensure(
               l->txn, experiment.text,
               json_pack("{ss ss}", "displayName", job_id, "source", "custom training job"), err) &&
           tensorboard_ensure_run(l->txn, experiment.text,
                                  path_format("%.*s", (int)title.size, title.data).text, &l->copy,
                                  err);
}

static void rewind_run(const struct landing *l, int64_t step)
{
    struct cursor c =
        sql_query(l->txn, "SELECT series, tag FROM event_tags WHERE workload = ? AND run = ?",
                  sql_int(l->source->workload), sql_slice(l->run));
    while (cursor_next(&c)) {
        series_rewind(l->txn, cursor_int(&c, 0), step);
        if (*l->copy.text)
            series_rewind(l->txn,
                          tensorboard_find_scalars(l->txn, l->copy.text, cursor_text(&c, 1)), step);
    }
}

/* The series of a tag, or 0 if its points are not wanted. */
static int64_t find_series(const struct landing *l, const char *tag, bool may_add)
{
    struct txn *t = l->txn;
    struct sql_value workload = sql_int(l->source->workload);
    struct cursor c =
        sql_query(t, "SELECT series FROM event_tags WHERE workload = ? AND run = ? AND tag = ?",
                  workload, sql_slice(l->run), sql_text(tag));
    if (cursor_next(&c))
        return cursor_int(&c, 0);
    if (!may_add)
        return 0;
    c = sql_query(t, "SELECT count(*) FROM event_tags WHERE workload = ?", workload);
    if (cursor_next(&c) && cursor_int(&c, 0) >= JOB_MAX_METRICS) {
        source_warn(t, l->source, "A job has at most %s metrics, so later ones are left out.",
                    number_with_commas(JOB_MAX_METRICS).text);
        return 0;
    }
    struct path key =
        path_format("%.*s%s%s", (int)l->run.size, l->run.data, l->run.size ? "/" : "", tag);
    int64_t id = series_ensure(t, l->source->job, key.text);
    sql_run(t, "INSERT INTO event_tags VALUES (?, ?, ?, ?)", workload, sql_slice(l->run),
            sql_text(tag), sql_int(id));
    return id;
}

/* A file that is renamed or copied is read again, and then adds nothing. */
static bool store_catch(const struct landing *l, const char *tag, const struct catch *catch,
                        struct err *err)
{
    const struct series_point *points = (const struct series_point *)catch->points.data;
    size_t count = catch->points.size / sizeof *points;
    int64_t id = find_series(l, tag, catch->is_declared);
    if (id)
        series_append_unseen(l->txn, id, points, count);
    if (id && *l->copy.text) {
        struct err refusal;
        int64_t copy = tensorboard_ensure_scalars(l->txn, l->copy.text, tag, &refusal);
        if (copy)
            series_append_unseen(l->txn, copy, points, count);
        else
            source_warn(l->txn, l->source, "The Tensorboard lacks points: %s.", refusal.message);
    }
    return buf_check(&catch->points, "a metric's points", err);
}

static bool has_room(struct txn *t, const struct event_source *source, size_t point_count)
{
    if (sql_run(t,
                "UPDATE event_sources SET point_count = point_count + ? "
                "WHERE workload = ? AND point_count < ?",
                sql_int((int64_t)point_count), sql_int(source->workload), sql_int(JOB_MAX_POINTS)))
        return true;
    source_warn(t, source, "A job has at most %s points, so later ones are left out.",
                number_with_commas(JOB_MAX_POINTS).text);
    return false;
}

bool haul_store(struct txn *t, const struct haul *haul, const struct event_source *source,
                struct slice run, struct err *err)
{
    struct landing l = {t, source, run};
    if (haul->has_bad_tag)
        source_warn(t, source, "Tags that are not 1 to %d bytes of UTF-8 are left out.",
                    TAG_MAX_BYTES);
    if ((!haul->point_count && !haul->rewinds) || !has_room(t, source, haul->point_count))
        return true;
    bool ok = buf_check(&haul->catches, "a job's metrics", err) && find_copy(&l, err);
    if (ok && haul->rewinds)
        rewind_run(&l, haul->start_step);
    for (size_t i = 0; ok && i < haul->tags.count; i++)
        ok = store_catch(&l, haul->tags.items[i].data, catch_at(haul, i), err);
    return ok;
}
