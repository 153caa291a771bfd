#include "events/writer.h"

#include "base/protowire.h"
#include "events/format.h"

static void add_fixed(struct buf *out, uint32_t number, const void *value, size_t size)
{
    protowire_add_tag(out, number, size == sizeof(double) ? WIRE_FIXED64 : WIRE_FIXED32);
    buf_add(out, (struct slice){value, size});
}

static void add_varint(struct buf *out, uint32_t number, uint64_t value)
{
    protowire_add_tag(out, number, WIRE_VARINT);
    protowire_add_bits(out, WIRE_VARINT, value);
}

/* Returns where the record begins. */
static size_t open_event(struct buf *out, int64_t time_us, int64_t step)
{
    size_t start = out->size;
    buf_add(out, (struct slice){(const char[RECORD_HEAD_BYTES]){0}, RECORD_HEAD_BYTES});
    add_fixed(out, EVENT_WALL_TIME, &(double){(double)time_us / 1e6}, sizeof(double));
    add_varint(out, EVENT_STEP, (uint64_t)step);
    return start;
}

static void close_event(struct buf *out, size_t start)
{
    if (out->failed)
        return;
    char *head = out->data + start;
    uint64_t size = out->size - start - RECORD_HEAD_BYTES;
    memcpy(head, &size, sizeof size);
    uint32_t checksum = record_checksum((struct slice){head, sizeof size});
    memcpy(head + sizeof size, &checksum, sizeof checksum);
    protowire_add_bits(out, WIRE_FIXED32,
                       record_checksum((struct slice){head + RECORD_HEAD_BYTES, size}));
}

void events_add_version(struct buf *out, int64_t time_us)
{
    size_t event = open_event(out, time_us, 0);
    protowire_add_bytes(out, EVENT_FILE_VERSION, SLICE("brain.Event:2"));
    close_event(out, event);
}

void events_add_start(struct buf *out, int64_t time_us, int64_t step)
{
    size_t event = open_event(out, time_us, step), session = protowire_open(out, EVENT_SESSION);
    add_varint(out, SESSION_STATUS, SESSION_START);
    protowire_close(out, session);
    close_event(out, event);
}

void events_add_scalars(struct buf *out, int64_t time_us, int64_t step,
                        const struct named_scalar *scalars, size_t count)
{
    size_t event = open_event(out, time_us, step), summary = protowire_open(out, EVENT_SUMMARY);
    for (size_t i = 0; i < count; i++) {
        size_t value = protowire_open(out, SUMMARY_VALUE);
        protowire_add_bytes(out, VALUE_TAG, slice_of(scalars[i].tag));
        add_fixed(out, VALUE_SIMPLE, &(float){(float)scalars[i].value}, sizeof(float));
        protowire_close(out, value);
    }
    protowire_close(out, summary);
    close_event(out, event);
}
