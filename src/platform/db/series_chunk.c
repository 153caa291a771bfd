#include "platform/db/series_chunk.h"

#include <float.h>
#include <math.h>

#include "base/protowire.h"
#include "platform/db/connection.h"

#define VERSION 1
#define POINT_MAX_BYTES 29 /* a head, two varints and a double */

enum { NEW_STEP_STRIDE = 1, NEW_TIME_STRIDE = 2, FLOAT_VALUE = 4, DOUBLE_VALUE = 8 };

/* What the points so far lead one to expect. */
struct trend {
    uint64_t step, step_stride, time, time_stride;
    double value;
};

static int value_form(double value, double before)
{
    if (value_bits(value) == value_bits(before))
        return 0;
    return fabs(value) <= FLT_MAX && (float)value == value ? FLOAT_VALUE : DOUBLE_VALUE;
}

static void pack_point(struct trend *trend, struct series_point point, struct buf *out)
{
    uint64_t step = (uint64_t)point.step, time = (uint64_t)point.time_us;
    uint64_t step_change = step - trend->step - trend->step_stride;
    uint64_t time_change = time - trend->time - trend->time_stride;
    int form = value_form(point.value, trend->value);
    buf_add_char(out, (char)((step_change ? NEW_STEP_STRIDE : 0) |
                             (time_change ? NEW_TIME_STRIDE : 0) | form));
    if (step_change)
        protowire_add_bits(out, WIRE_VARINT, protowire_zigzag(step_change));
    if (time_change)
        protowire_add_bits(out, WIRE_VARINT, protowire_zigzag(time_change));
    if (form == FLOAT_VALUE)
        buf_add(out, (struct slice){(const char *)&(float){(float)point.value}, sizeof(float)});
    if (form == DOUBLE_VALUE)
        buf_add(out, (struct slice){(const char *)&point.value, sizeof(double)});
    *trend = (struct trend){step, step - trend->step, time, time - trend->time, point.value};
}

size_t chunk_pack(const struct series_point *points, size_t count, struct buf *out)
{
    struct trend trend = {0};
    size_t packed = 0;
    buf_clear(out);
    buf_add_char(out, VERSION);
    while (packed < MIN(count, CHUNK_MAX_POINTS) && out->size + POINT_MAX_BYTES < CHUNK_MAX_BYTES)
        pack_point(&trend, points[packed++], out);
    return packed;
}

static bool take_change(struct slice *bytes, uint64_t *stride)
{
    uint64_t bits;
    if (!protowire_take_bits(bytes, WIRE_VARINT, &bits))
        return false;
    *stride += protowire_unzigzag(bits);
    return true;
}

static bool take_bytes(struct slice *bytes, void *out, size_t size)
{
    if (bytes->size < size)
        return false;
    memcpy(out, bytes->data, size);
    *bytes = slice_from(*bytes, size);
    return true;
}

static ALWAYS_INLINE bool take_point(struct slice *bytes, struct trend *trend,
                                     struct series_point *point)
{
    unsigned char head;
    float narrow;
    if (!take_bytes(bytes, &head, 1) || head >= (FLOAT_VALUE | DOUBLE_VALUE) ||
        (head & NEW_STEP_STRIDE && !take_change(bytes, &trend->step_stride)) ||
        (head & NEW_TIME_STRIDE && !take_change(bytes, &trend->time_stride)) ||
        (head & FLOAT_VALUE && !take_bytes(bytes, &narrow, sizeof narrow)) ||
        (head & DOUBLE_VALUE && !take_bytes(bytes, &trend->value, sizeof trend->value)))
        return false;
    if (head & FLOAT_VALUE)
        trend->value = narrow;
    trend->step += trend->step_stride;
    trend->time += trend->time_stride;
    *point = (struct series_point){(int64_t)trend->step, (int64_t)trend->time, trend->value};
    return true;
}

static bool unpack(struct slice bytes, struct series_point *points, size_t capacity, size_t *count)
{
    struct trend trend = {0};
    size_t taken = *count = 0;
    if (!slice_take_prefix(&bytes, (struct slice){&(char){VERSION}, 1}))
        return false;
    while (bytes.size)
        if (taken == capacity || !take_point(&bytes, &trend, &points[taken++]))
            return false;
    *count = taken;
    return true;
}

bool chunk_unpack(struct slice bytes, struct chunk *chunk)
{
    return unpack(bytes, chunk->points, CHUNK_MAX_POINTS, &chunk->count);
}

void series_fail(struct txn *t, enum err_code code, const char *message)
{
    if (!t->failed)
        err_format(&t->failure, code, "%s", message);
    t->failed = true;
}

static void report_damage(struct txn *t)
{
    series_fail(t, ERR_DATA_LOSS, "the server's database holds a damaged series of metrics");
}

void chunk_read(struct cursor *c, int column, struct chunk *chunk)
{
    if (!chunk_unpack(cursor_bytes(c, column), chunk))
        report_damage(c->txn);
}

void chunk_load(struct txn *t, int64_t chunk_id, struct chunk *chunk)
{
    struct cursor c =
        sql_query(t, "SELECT points FROM series_chunks WHERE id = ?", sql_int(chunk_id));
    chunk->count = 0;
    if (cursor_next(&c))
        chunk_read(&c, 0, chunk);
}

static bool is_before(struct series_point a, struct series_point b)
{
    return a.step < b.step || (a.step == b.step && a.time_us < b.time_us);
}

static void note_ends(struct outline *o, struct series_point earliest, struct series_point latest)
{
    if (!o->has_any || is_before(earliest, o->earliest))
        o->earliest = earliest;
    if (!o->has_any || !is_before(latest, o->latest))
        o->latest = latest;
    o->has_any = true;
}

static void note_value(struct outline *o, struct series_point point)
{
    if (!isfinite(point.value)) {
        if (!o->has_odd)
            o->odd = point;
        o->has_odd = true;
        return;
    }
    if (!o->has_finite || point.value < o->lowest.value)
        o->lowest = point;
    if (!o->has_finite || point.value > o->highest.value)
        o->highest = point;
    o->has_finite = true;
}

void outline_add(struct outline *outline, struct series_point point)
{
    note_ends(outline, point, point);
    note_value(outline, point);
}

void outline_merge(struct outline *outline, const struct outline *later)
{
    if (later->has_any)
        note_ends(outline, later->earliest, later->latest);
    if (later->has_finite) {
        note_value(outline, later->lowest);
        note_value(outline, later->highest);
    }
    if (later->has_odd)
        note_value(outline, later->odd);
}

/* The two ends, and then the points that it has for their values. */
void outline_pack(const struct outline *outline, struct buf *out)
{
    struct series_point points[5] = {outline->earliest, outline->latest};
    size_t count = outline->has_any ? 2 : 0;
    if (outline->has_finite) {
        points[count++] = outline->lowest;
        points[count++] = outline->highest;
    }
    if (outline->has_odd)
        points[count++] = outline->odd;
    chunk_pack(points, count, out);
}

struct outline outline_read(struct cursor *c, int column)
{
    struct outline outline = {0};
    struct series_point points[5];
    struct slice bytes = cursor_bytes(c, column);
    size_t count = 0;
    if (bytes.size && !unpack(bytes, points, COUNT_OF(points), &count))
        report_damage(c->txn);
    if (count >= 2)
        note_ends(&outline, points[0], points[1]);
    for (size_t i = 2; i < count; i++)
        note_value(&outline, points[i]);
    return outline;
}

int point_compare(const void *a, const void *b)
{
    const struct series_point *x = a, *y = b;
    if (x->step != y->step || x->time_us != y->time_us)
        return is_before(*x, *y) ? -1 : 1;
    return (value_bits(x->value) > value_bits(y->value)) -
           (value_bits(x->value) < value_bits(y->value));
}
