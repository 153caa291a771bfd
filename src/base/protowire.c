#include "base/protowire.h"

#define VARINT_MAX_BYTES 10

static bool take_varint(struct slice *input, uint64_t *bits)
{
    *bits = 0;
    for (size_t i = 0; i < MIN(input->size, VARINT_MAX_BYTES); i++) {
        uint64_t byte = (unsigned char)input->data[i];
        *bits |= (byte & 127) << 7 * i;
        if (byte < 128) {
            *input = slice_from(*input, i + 1);
            return true;
        }
    }
    return false;
}

static size_t fixed_size(enum wire_type type)
{
    return type == WIRE_FIXED32 ? 4 : 8;
}

bool protowire_take_bits(struct slice *input, enum wire_type type, uint64_t *bits)
{
    if (type == WIRE_VARINT)
        return take_varint(input, bits);
    if (input->size < fixed_size(type))
        return false;
    *bits = 0;
    for (size_t i = 0; i < fixed_size(type); i++)
        *bits |= (uint64_t)(unsigned char)input->data[i] << 8 * i;
    *input = slice_from(*input, fixed_size(type));
    return true;
}

bool protowire_take(struct slice *input, struct wire_record *record)
{
    uint64_t tag, size;
    if (!take_varint(input, &tag) || tag > UINT32_MAX || tag >> 3 == 0)
        return false;
    *record = (struct wire_record){(uint32_t)(tag >> 3), (enum wire_type)(tag & 7)};
    switch (record->type) {
    case WIRE_VARINT:
    case WIRE_FIXED32:
    case WIRE_FIXED64:
        return protowire_take_bits(input, record->type, &record->bits);
    case WIRE_BYTES:
        if (!take_varint(input, &size) || size > input->size)
            return false;
        record->bytes = (struct slice){input->data, size};
        *input = slice_from(*input, size);
        return true;
    }
    return false;
}

static size_t spell_varint(uint64_t bits, unsigned char bytes[VARINT_MAX_BYTES])
{
    size_t size = 0;
    for (; bits >= 128; bits >>= 7)
        bytes[size++] = (unsigned char)(bits | 128);
    bytes[size] = (unsigned char)bits;
    return size + 1;
}

void protowire_add_bits(struct buf *out, enum wire_type type, uint64_t bits)
{
    unsigned char bytes[VARINT_MAX_BYTES];
    size_t size = 0;
    if (type == WIRE_VARINT)
        size = spell_varint(bits, bytes);
    else
        for (; size < fixed_size(type); size++)
            bytes[size] = (unsigned char)(bits >> 8 * size);
    buf_add(out, (struct slice){(const char *)bytes, size});
}

void protowire_add_tag(struct buf *out, uint32_t number, enum wire_type type)
{
    protowire_add_bits(out, WIRE_VARINT, (uint64_t)number << 3 | type);
}

void protowire_add_bytes(struct buf *out, uint32_t number, struct slice bytes)
{
    protowire_add_tag(out, number, WIRE_BYTES);
    protowire_add_bits(out, WIRE_VARINT, bytes.size);
    buf_add(out, bytes);
}

/* Leaves one byte for the length, which is enough for most values. A longer one is moved up. */
size_t protowire_open(struct buf *out, uint32_t number)
{
    protowire_add_tag(out, number, WIRE_BYTES);
    buf_add_char(out, 0);
    return out->size;
}

void protowire_close(struct buf *out, size_t opened)
{
    unsigned char length[VARINT_MAX_BYTES];
    size_t size = out->size - opened, extra = spell_varint(size, length) - 1;
    if (out->failed || !buf_reserve(out, extra))
        return;
    if (extra)
        memmove(out->data + opened + extra, out->data + opened, size);
    memcpy(out->data + opened - 1, length, extra + 1);
    out->size += extra;
}
