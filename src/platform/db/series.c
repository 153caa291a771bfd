/* Finding series, and changing them. */
#include <math.h>

#include "base/mem.h"
#include "platform/db/series_chunk.h"

/* A series' own row. */
struct tally {
    int64_t count, high_time_us;
    bool is_ascending;
    struct outline outline;
};

int64_t series_find(struct txn *t, const char *owner, const char *key)
{
    struct cursor c = sql_query(t, "SELECT id FROM series WHERE owner = ? AND key = ?",
                                sql_text(owner), sql_text(key));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

int64_t series_ensure(struct txn *t, const char *owner, const char *key)
{
    int64_t id = series_find(t, owner, key);
    if (!id &&
        sql_run(t, "INSERT INTO series (owner, key) VALUES (?, ?)", sql_text(owner), sql_text(key)))
        id = sql_last_id(t);
    return id;
}

struct cursor series_list(struct txn *t, const char *owner)
{
    return sql_query(t, "SELECT id, key FROM series WHERE owner = ? ORDER BY key", sql_text(owner));
}

const char *series_owner(struct txn *t, int64_t id)
{
    struct cursor c = sql_query(t, "SELECT owner FROM series WHERE id = ?", sql_int(id));
    return cursor_next(&c) ? cursor_text(&c, 0) : NULL;
}

int64_t series_bytes_below(struct txn *t, const char *name)
{
    struct cursor c = sql_query(t,
                                "SELECT sum(length(points)) FROM series s JOIN series_chunks "
                                "ON series = s.id WHERE owner > ?1 || '/' AND owner < ?1 || '0'",
                                sql_text(name));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static struct tally tally_load(struct txn *t, int64_t id)
{
    struct cursor c = sql_query(
        t, "SELECT count, high_time, is_ascending, outline FROM series WHERE id = ?", sql_int(id));
    if (!cursor_next(&c))
        return (struct tally){0};
    return (struct tally){cursor_int(&c, 0), cursor_int(&c, 1), cursor_int(&c, 2),
                          outline_read(&c, 3)};
}

static void tally_add(struct tally *tally, const struct series_point *points, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool is_first = tally->count++ == 0;
        tally->is_ascending =
            is_first || (tally->is_ascending && points[i].step > tally->outline.latest.step);
        if (is_first || points[i].time_us > tally->high_time_us)
            tally->high_time_us = points[i].time_us;
        outline_add(&tally->outline, points[i]);
    }
}

static void tally_save(struct txn *t, int64_t id, const struct tally *tally)
{
    struct buf outline = BUF_WITH_LIMIT(CHUNK_MAX_BYTES);
    outline_pack(&tally->outline, &outline);
    sql_run(
        t, "UPDATE series SET count = ?, high_time = ?, is_ascending = ?, outline = ? WHERE id = ?",
        sql_int(tally->count), sql_int(tally->high_time_us), sql_int(tally->is_ascending),
        sql_blob(buf_slice(&outline)), sql_int(id));
    buf_fini(&outline);
}

struct series_facts series_facts(struct txn *t, int64_t id)
{
    struct tally tally = tally_load(t, id);
    const struct outline *o = &tally.outline;
    struct series_point none = {.value = NAN};
    if (!tally.count)
        return (struct series_facts){0};
    return (struct series_facts){
        .count = tally.count,
        .earliest = o->earliest,
        .latest = o->latest,
        .lowest = o->has_finite ? o->lowest : none,
        .highest = o->has_finite ? o->highest : none,
        .high_time_us = tally.high_time_us,
        .is_ascending = tally.is_ascending,
        .is_finite = !o->has_odd,
    };
}

/* Stores the first of the points as one chunk, in place of `chunk_id` unless that is 0. Returns
 * how many it took. */
static size_t save_chunk(struct txn *t, int64_t id, int64_t chunk_id, int64_t position,
                         const struct series_point *points, size_t count)
{
    struct buf bytes = BUF_WITH_LIMIT(CHUNK_MAX_BYTES), outline = bytes;
    struct tally tally = {0};
    count = chunk_pack(points, count, &bytes);
    tally_add(&tally, points, count);
    outline_pack(&tally.outline, &outline);
    if (bytes.failed || outline.failed)
        series_fail(t, ERR_RESOURCE_EXHAUSTED, "the server has no memory left");
    sql_run(t, "REPLACE INTO series_chunks VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?)",
            sql_int(chunk_id), sql_int(id), sql_int(position), sql_int(tally.count),
            sql_int(tally.outline.earliest.step), sql_int(tally.outline.latest.step),
            sql_int(tally.high_time_us), sql_blob(buf_slice(&outline)),
            sql_blob(buf_slice(&bytes)));
    buf_fini(&outline);
    buf_fini(&bytes);
    return count;
}

static void add_chunks(struct txn *t, int64_t id, int64_t position,
                       const struct series_point *points, size_t count)
{
    for (size_t done = 0; done < count;)
        done += save_chunk(t, id, 0, position + (int64_t)done, points + done, count - done);
}

/* Fills the series' last chunk from the points, and returns how many it took. */
static size_t top_up(struct txn *t, int64_t id, int64_t end, const struct series_point *points,
                     size_t count)
{
    struct chunk last;
    struct cursor c = sql_query(
        t, "SELECT id, points FROM series_chunks WHERE series = ? ORDER BY position DESC LIMIT 1",
        sql_int(id));
    if (!cursor_next(&c))
        return 0;
    chunk_read(&c, 1, &last);
    count = MIN(count, CHUNK_MAX_POINTS - last.count);
    memcpy(last.points + last.count, points, count * sizeof *points);
    return save_chunk(t, id, cursor_int(&c, 0), end - (int64_t)last.count, last.points,
                      last.count + count) -
           last.count;
}

void series_append(struct txn *t, int64_t id, const struct series_point *points, size_t count)
{
    if (!count)
        return;
    struct tally tally = tally_load(t, id);
    size_t done = top_up(t, id, tally.count, points, count);
    add_chunks(t, id, tally.count + (int64_t)done, points + done, count - done);
    tally_add(&tally, points, count);
    tally_save(t, id, &tally);
}

/* Points that are to be added, sorted and without repeats, and which of them the series has. */
struct arrivals {
    struct series_point *points;
    bool *is_held;
    size_t count;
};

static bool *arrivals_find(struct arrivals *a, const struct series_point *point)
{
    const struct series_point *found =
        bsearch(point, a->points, a->count, sizeof *point, point_compare);
    return found ? &a->is_held[found - a->points] : NULL;
}

/* Clients log with rising times, so this seldom reads a chunk. */
static void mark_held(struct txn *t, int64_t id, struct arrivals *a)
{
    struct tally tally = tally_load(t, id);
    int64_t low_time_us = INT64_MAX;
    for (size_t i = 0; i < a->count; i++)
        low_time_us = MIN(low_time_us, a->points[i].time_us);
    if (low_time_us > tally.high_time_us || a->points[0].step > tally.outline.latest.step)
        return;
    struct cursor c = sql_query(t,
                                "SELECT id FROM series_chunks WHERE series = ? AND "
                                "high_time >= ? AND high_step >= ? AND low_step <= ?",
                                sql_int(id), sql_int(low_time_us), sql_int(a->points[0].step),
                                sql_int(a->points[a->count - 1].step));
    for (struct chunk chunk; cursor_next(&c);) {
        chunk_load(t, cursor_int(&c, 0), &chunk);
        for (size_t i = 0; i < chunk.count; i++) {
            bool *is_held = arrivals_find(a, &chunk.points[i]);
            if (is_held)
                *is_held = true;
        }
    }
}

void series_append_unseen(struct txn *t, int64_t id, const struct series_point *points,
                          size_t count)
{
    if (!count)
        return;
    struct series_point *unseen = NEW_ARRAY(struct series_point, count);
    struct arrivals a = {NEW_ARRAY(struct series_point, count), NEW_ARRAY(bool, count)};
    memcpy(a.points, points, count * sizeof *points);
    qsort(a.points, count, sizeof *points, point_compare);
    for (size_t i = 0; i < count; i++)
        if (!a.count || point_compare(&a.points[a.count - 1], &a.points[i]))
            a.points[a.count++] = a.points[i];
    mark_held(t, id, &a);

    size_t unseen_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool *is_held = arrivals_find(&a, &points[i]);
        if (!*is_held)
            unseen[unseen_count++] = points[i];
        *is_held = true;
    }
    series_append(t, id, unseen, unseen_count);
    free(a.is_held);
    free(a.points);
    free(unseen);
}

struct chunk_row {
    int64_t id, position;
    struct tally tally;
};

/* Moves to the series' next chunk, if there is one. `row` starts zeroed. */
static bool next_chunk(struct txn *t, int64_t id, struct chunk_row *row)
{
    struct cursor c = sql_query(t,
                                "SELECT id, position, count, high_time, outline FROM series_chunks "
                                "WHERE series = ? AND position >= ? ORDER BY position LIMIT 1",
                                sql_int(id), sql_int(row->position + row->tally.count));
    if (!cursor_next(&c))
        return false;
    *row =
        (struct chunk_row){cursor_int(&c, 0),
                           cursor_int(&c, 1),
                           {cursor_int(&c, 2), cursor_int(&c, 3), .outline = outline_read(&c, 4)}};
    return true;
}

static void keep_chunk(struct txn *t, const struct chunk_row *row, struct tally *kept)
{
    if (row->position != kept->count)
        sql_run(t, "UPDATE series_chunks SET position = ? WHERE id = ?", sql_int(kept->count),
                sql_int(row->id));
    if (!kept->count || row->tally.high_time_us > kept->high_time_us)
        kept->high_time_us = row->tally.high_time_us;
    kept->count += row->tally.count;
    outline_merge(&kept->outline, &row->tally.outline);
}

static void cut_chunk(struct txn *t, int64_t id, int64_t chunk_id, int64_t step, struct tally *kept)
{
    struct chunk chunk;
    size_t count = 0;
    chunk_load(t, chunk_id, &chunk);
    for (size_t i = 0; i < chunk.count; i++)
        if (chunk.points[i].step < step)
            chunk.points[count++] = chunk.points[i];
    sql_run(t, "DELETE FROM series_chunks WHERE id = ?", sql_int(chunk_id));
    add_chunks(t, id, kept->count, chunk.points, count);
    tally_add(kept, chunk.points, count);
}

void series_rewind(struct txn *t, int64_t id, int64_t step)
{
    struct tally before = tally_load(t, id), kept = {0};
    if (!before.count || before.outline.latest.step < step)
        return;
    for (struct chunk_row row = {0}; next_chunk(t, id, &row);) {
        if (row.tally.outline.latest.step < step)
            keep_chunk(t, &row, &kept);
        else
            cut_chunk(t, id, row.id, step, &kept);
    }
    kept.is_ascending = before.is_ascending;
    tally_save(t, id, &kept);
}
