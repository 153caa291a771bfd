/* Protobuf to canonical form, in two steps for each message. The first gathers its records by
 * field, as protobuf's rules for repeats have it: the last scalar wins, lists grow, and the parts
 * of a message merge as if they had been joined. The second turns what each field got into JSON. */
#include "base/mem.h"
#include "platform/schema/allowance.h"
#include "platform/schema/any.h"
#include "platform/schema/scalar.h"

struct decoder {
    enum api_version version;
    unsigned depth;
    struct allowance allowance;
    struct err *err;
};

/* What one field has got so far. Zeroed, it holds the field's default. */
struct slot {
    bool is_set;
    uint64_t bits;
    struct slice bytes;
    struct buf joined; /* holds `bytes`, once a message has come in more than one part */
    json_t *values;    /* of a list or a map */
};

static struct slot *gather(struct decoder *d, const struct message_type *type, struct slice bytes,
                           const struct place *at);
static json_t *decode_message(struct decoder *d, const struct message_type *type,
                              struct slice bytes, const struct place *at);

static void slot_clear(struct slot *slot)
{
    buf_fini(&slot->joined);
    json_decref(slot->values);
    *slot = (struct slot){0};
}

static void slots_free(const struct message_type *type, struct slot *slots)
{
    for (size_t i = 0; i < type->field_count; i++)
        if (slots[i].is_set)
            slot_clear(&slots[i]);
    free(slots);
}

static bool damaged(struct decoder *d, const struct place *at)
{
    return place_fail(at, d->err, "the protobuf is cut short or damaged");
}

/* Takes `value`, which is NULL after a failure, and puts it under `key` or at the end. */
static bool store(struct decoder *d, json_t *container, const char *key, json_t *value)
{
    if (!value)
        return false;
    size_t cost = allowance_cost(key, value);
    if (key)
        json_object_set_new_nocheck(container, key, value);
    else
        json_array_append_new(container, value);
    return allowance_spend(&d->allowance, cost, d->err);
}

static json_t *decode_single(struct decoder *d, const struct message_field *field,
                             const struct slot *slot, const struct place *at)
{
    switch (field->type) {
    case TYPE_MESSAGE:
        return decode_message(d, target_of(field), slot->bytes, at);
    case TYPE_STRING:
        return scalar_from_text(slot->bytes, false, at, d->err);
    case TYPE_BYTES:
        return scalar_from_bytes(slot->bytes);
    default:
        return scalar_from_bits(field, slot->bits);
    }
}

static json_t *decode_field(struct decoder *d, const struct message_field *field,
                            const struct slot *slot, const struct place *at)
{
    if (!field_is_repeated(field))
        return decode_single(d, field, slot, at);
    return slot->values              ? json_incref(slot->values)
           : field->flags & FLAG_MAP ? json_object()
                                     : json_array();
}

static bool add_entry(struct decoder *d, const struct message_field *field, struct slice bytes,
                      json_t *map, const struct place *at)
{
    struct slot *entry = gather(d, target_of(field), bytes, at);
    if (!entry)
        return false;
    const struct message_field *key_field = map_key_of(field);
    json_t *key = scalar_is_number(key_field) ? scalar_key_from_bits(key_field, entry[0].bits)
                                              : decode_single(d, key_field, &entry[0], at);
    struct place here = {at, .key = json_string_value(key)};
    d->depth++;
    bool ok = key && store(d, map, here.key, decode_single(d, element_of(field), &entry[1], &here));
    d->depth--;
    json_decref(key);
    slots_free(target_of(field), entry);
    return ok;
}

static bool add_packed(struct decoder *d, const struct message_field *field, struct slice bytes,
                       json_t *list, const struct place *at)
{
    for (uint64_t bits; bytes.size;) {
        if (!protowire_take_bits(&bytes, scalar_wire_type(field), &bits))
            return damaged(d, at);
        if (!store(d, list, NULL, scalar_from_bits(field, bits)))
            return false;
    }
    return true;
}

static bool add_repeated(struct decoder *d, const struct message_field *field,
                         const struct wire_record *record, struct slot *slot,
                         const struct place *at)
{
    if (!slot->values)
        slot->values = decode_field(d, field, slot, at);
    slot->is_set = true;
    if (field->flags & FLAG_MAP)
        return add_entry(d, field, record->bytes, slot->values, at);
    if (record->type != scalar_wire_type(field))
        return add_packed(d, field, record->bytes, slot->values, at);
    struct place here = {at, .index = json_array_size(slot->values)};
    struct slot element = {.bits = record->bits, .bytes = record->bytes};
    return store(d, slot->values, NULL, decode_single(d, field, &element, &here));
}

/* A part that ends in the middle of a record must not borrow the rest from the next. */
static bool join_part(struct decoder *d, struct slice part, struct slot *slot,
                      const struct place *at)
{
    struct wire_record record;
    for (struct slice rest = part; rest.size;)
        if (!protowire_take(&rest, &record))
            return damaged(d, at);
    if (!allowance_spend(&d->allowance, 2 * part.size, d->err))
        return false;
    buf_add(&slot->joined, part);
    slot->bytes = buf_slice(&slot->joined);
    return buf_check(&slot->joined, "a field", d->err);
}

static bool merge(struct decoder *d, struct slice part, struct slot *slot, const struct place *at)
{
    if (slot->joined.limit == 0) {
        slot->joined = BUF_WITH_LIMIT(INT32_MAX);
        if (!join_part(d, slot->bytes, slot, at))
            return false;
    }
    return join_part(d, part, slot, at);
}

static bool gather_record(struct decoder *d, const struct message_type *type,
                          const struct wire_record *record, struct slot *slots,
                          const struct place *at)
{
    const struct message_field *fields = fields_of(type);
    size_t index = 0;
    while (index < type->field_count && fields[index].numbers[d->version] != record->number)
        index++;
    if (index == type->field_count) {
        place_unknown_number(at, type, d->version, record->number, d->err);
        return false;
    }
    const struct message_field *field = &fields[index];
    struct slot *slot = &slots[index];
    struct place named = place_of_field(at, field);
    const struct place *here = type->form == FORM_OBJECT ? &named : at;

    bool is_packed = field->flags & FLAG_LIST && record->type == WIRE_BYTES;
    if (record->type != scalar_wire_type(field) && !is_packed)
        return place_fail(here, d->err, "it has wire type %d, not %d", record->type,
                          scalar_wire_type(field));
    if (field_is_repeated(field))
        return add_repeated(d, field, record, slot, here);
    if (slot->is_set && field->type == TYPE_MESSAGE)
        return merge(d, record->bytes, slot, here);

    for (size_t i = 0; field->oneof && i < type->field_count; i++)
        if (slots[i].is_set && fields_exclude_each_other(field, &fields[i]))
            slot_clear(&slots[i]);
    *slot = (struct slot){true, record->bits, record->bytes};
    return true;
}

/* A slot for each field of the type, or NULL. */
static struct slot *gather(struct decoder *d, const struct message_type *type, struct slice bytes,
                           const struct place *at)
{
    struct slot *slots = NEW_ARRAY(struct slot, type->field_count);
    for (struct wire_record record; bytes.size;) {
        if (!(protowire_take(&bytes, &record) ? gather_record(d, type, &record, slots, at)
                                              : damaged(d, at))) {
            slots_free(type, slots);
            return NULL;
        }
    }
    return slots;
}

static json_t *build_object(struct decoder *d, const struct message_type *type,
                            const struct slot *slots, const struct place *at)
{
    json_t *message = json_object();
    for (size_t i = 0; i < type->field_count; i++) {
        if (!slots[i].is_set)
            continue;
        const struct message_field *field = &fields_of(type)[i];
        struct place here = place_of_field(at, field);
        json_t *value = decode_field(d, field, &slots[i], &here);
        if (value && scalar_is_omitted(field, value)) {
            json_decref(value);
        } else if (!store(d, message, here.name, value)) {
            json_decref(message);
            return NULL;
        }
    }
    return message;
}

static json_t *build_value(struct decoder *d, const struct message_type *type,
                           const struct slot *slots, const struct place *at)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        if (slots[i].is_set && field->type == TYPE_STRING)
            return scalar_from_text(slots[i].bytes, true, at, d->err);
        if (slots[i].is_set)
            return decode_single(d, field, &slots[i], at);
    }
    return json_null();
}

static json_t *build_any(struct decoder *d, struct slice url, struct slice bytes,
                         const struct place *at)
{
    if (url.size + bytes.size == 0)
        return json_object();
    struct any any;
    if (!any_resolve(url, &any, at, d->err))
        return NULL;
    enum api_version outer = d->version;
    d->version = any.version;
    json_t *content = decode_message(d, any.type, bytes, at);
    d->version = outer;
    return content ? any_pack(url, any.type, content) : NULL;
}

static json_t *build_mask(const json_t *paths)
{
    struct buf text = BUF_WITH_LIMIT(INT32_MAX);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        buf_add(&text, i ? SLICE(",") : SLICE(""));
        buf_add(&text, json_slice(json_array_get(paths, i)));
    }
    json_t *mask = json_of_slice(buf_slice(&text));
    buf_fini(&text);
    return mask;
}

static json_t *build(struct decoder *d, const struct message_type *type, const struct slot *slots,
                     const struct place *at)
{
    switch (type->form) {
    case FORM_WRAPPER:
    case FORM_COLLECTION:
        return decode_field(d, fields_of(type), slots, at);
    case FORM_VALUE:
        return build_value(d, type, slots, at);
    case FORM_ANY:
        return build_any(d, slots[0].bytes, slots[1].bytes, at);
    case FORM_TIMESTAMP:
    case FORM_DURATION:
        return scalar_from_time(type->form,
                                (struct time_value){(int64_t)slots[0].bits, (int32_t)slots[1].bits},
                                at, d->err);
    case FORM_MASK:
        return build_mask(slots[0].values);
    default:
        return build_object(d, type, slots, at);
    }
}

static json_t *decode_message(struct decoder *d, const struct message_type *type,
                              struct slice bytes, const struct place *at)
{
    if (d->depth >= CODEC_MAX_DEPTH)
        return place_fail_null(at, d->err, "messages are nested more than %d deep",
                               CODEC_MAX_DEPTH);
    d->depth++;
    struct slot *slots = gather(d, type, bytes, at);
    json_t *message = slots ? build(d, type, slots, at) : NULL;
    if (slots)
        slots_free(type, slots);
    d->depth--;
    return message;
}

json_t *codec_decode(const struct message_type *type, enum api_version version, struct slice bytes,
                     struct err *err)
{
    struct decoder d = {version, .allowance = allowance_for(bytes), .err = err};
    return decode_message(&d, type, bytes, NULL);
}
