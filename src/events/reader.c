#include "events/reader.h"

#include <math.h>

#include "base/protowire.h"
#include "events/format.h"

#define FRAME_BYTES (RECORD_HEAD_BYTES + RECORD_TAIL_BYTES)
#define PLAUSIBLE_BYTES ((uint64_t)1 << 40)
#define LATEST_SECONDS 253402300799.0 /* the end of the year 9999 */

static bool has_checksum(struct slice bytes)
{
    uint32_t stated;
    memcpy(&stated, bytes.data + bytes.size, sizeof stated);
    return stated == record_checksum(bytes);
}

static bool read_head(const char *head, uint64_t *size)
{
    memcpy(size, head, sizeof *size);
    return *size < PLAUSIBLE_BYTES && has_checksum((struct slice){head, sizeof *size});
}

/* A length cannot be trusted to skip by: a writer that died in mid-record may have gone on. */
static struct record skip_damage(struct slice window)
{
    size_t at = 1;
    for (uint64_t size; at + RECORD_HEAD_BYTES <= window.size; at++)
        if (read_head(window.data + at, &size))
            break;
    return (struct record){RECORD_DAMAGED, at};
}

struct record events_next_record(struct slice window)
{
    uint64_t size;
    if (window.size < RECORD_HEAD_BYTES)
        return (struct record){RECORD_UNFINISHED};
    if (!read_head(window.data, &size))
        return skip_damage(window);
    if (size + FRAME_BYTES > EVENT_MAX_BYTES)
        return (struct record){RECORD_TOO_LARGE, size + FRAME_BYTES};
    if (size + FRAME_BYTES > window.size)
        return (struct record){RECORD_UNFINISHED};
    struct slice bytes = {window.data + RECORD_HEAD_BYTES, size};
    return has_checksum(bytes) ? (struct record){RECORD_WHOLE, size + FRAME_BYTES, bytes}
                               : skip_damage(window);
}

/* The message's last field of that number and type, or a zeroed one. */
static struct wire_record field_of(struct slice message, uint32_t number, enum wire_type type)
{
    struct wire_record found = {0};
    for (struct wire_record field; message.size && protowire_take(&message, &field);)
        if (field.number == number && field.type == type)
            found = field;
    return found;
}

static double double_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double float_of(uint64_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static double int32_of(uint64_t bits)
{
    return (int32_t)bits;
}

static double int64_of(uint64_t bits)
{
    return (double)(int64_t)bits;
}

bool events_parse(struct slice bytes, struct event *event)
{
    *event = (struct event){0};
    for (struct wire_record field; bytes.size;) {
        if (!protowire_take(&bytes, &field))
            return false;
        if (field.number == EVENT_WALL_TIME && field.type == WIRE_FIXED64)
            event->time_us = llround(fmin(fmax(double_of(field.bits), 0), LATEST_SECONDS) * 1e6);
        else if (field.number == EVENT_STEP && field.type == WIRE_VARINT)
            event->step = (int64_t)field.bits;
        else if (field.number == EVENT_SUMMARY && field.type == WIRE_BYTES)
            event->values = field.bytes;
        else if (field.number == EVENT_SESSION && field.type == WIRE_BYTES)
            event->is_start =
                field_of(field.bytes, SESSION_STATUS, WIRE_VARINT).bits == SESSION_START;
    }
    return true;
}

/* A tensor has its values as raw content, or in a list that depends on their type. */
static const struct number_type {
    uint64_t code; /* a DataType */
    enum wire_type content_type;
    uint32_t list_number;
    enum wire_type list_type;
    double (*read)(uint64_t bits);
} number_types[] = {
    {1, WIRE_FIXED32, 5, WIRE_FIXED32, float_of},
    {2, WIRE_FIXED64, 6, WIRE_FIXED64, double_of},
    {3, WIRE_FIXED32, 7, WIRE_VARINT, int32_of},
    {9, WIRE_FIXED64, 10, WIRE_VARINT, int64_of},
};

static bool read_only_value(struct slice tensor, const struct number_type *type, uint64_t *bits)
{
    struct slice content = field_of(tensor, TENSOR_CONTENT, WIRE_BYTES).bytes;
    struct slice packed = field_of(tensor, type->list_number, WIRE_BYTES).bytes;
    struct wire_record lone = field_of(tensor, type->list_number, type->list_type);
    *bits = lone.bits;
    if (content.size)
        return protowire_take_bits(&content, type->content_type, bits) && content.size == 0;
    if (packed.size)
        return protowire_take_bits(&packed, type->list_type, bits) && packed.size == 0;
    return lone.number != 0;
}

static bool read_tensor(struct slice tensor, double *value)
{
    uint64_t code = field_of(tensor, TENSOR_TYPE, WIRE_VARINT).bits, bits;
    for (const struct number_type *type = number_types;
         type < number_types + COUNT_OF(number_types); type++) {
        if (type->code == code && read_only_value(tensor, type, &bits)) {
            *value = type->read(bits);
            return true;
        }
    }
    return false;
}

static bool read_value(struct slice value, struct event_scalar *scalar)
{
    struct wire_record simple = field_of(value, VALUE_SIMPLE, WIRE_FIXED32);
    *scalar =
        (struct event_scalar){field_of(value, VALUE_TAG, WIRE_BYTES).bytes, float_of(simple.bits)};
    if (simple.number)
        return true;
    struct slice metadata = field_of(value, VALUE_METADATA, WIRE_BYTES).bytes;
    struct slice plugin = field_of(metadata, METADATA_PLUGIN, WIRE_BYTES).bytes;
    struct slice name = field_of(plugin, PLUGIN_NAME, WIRE_BYTES).bytes;
    scalar->is_presumed = name.size == 0;
    return (scalar->is_presumed || slice_equal(name, SLICE("scalars"))) &&
           read_tensor(field_of(value, VALUE_TENSOR, WIRE_BYTES).bytes, &scalar->value);
}

bool events_take_scalar(struct event *event, struct event_scalar *scalar)
{
    for (struct wire_record field; event->values.size && protowire_take(&event->values, &field);)
        if (field.number == SUMMARY_VALUE && field.type == WIRE_BYTES &&
            read_value(field.bytes, scalar))
            return true;
    return false;
}
