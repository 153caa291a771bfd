/* Reading event files that are cut or damaged anywhere, and each form of a scalar. */
#include <math.h>

#include "base/protowire.h"
#include "events/format.h"
#include "events/reader.h"
#include "events/writer.h"
#include "support/test.h"

#define EVENT_COUNT 5

static struct buf sample_file(void)
{
    struct buf file = BUF_WITH_LIMIT(KIB);
    for (int64_t step = 0; step < EVENT_COUNT; step++)
        events_add_scalars(&file, step * 1000001, step,
                           &(struct named_scalar){"loss", (double)step / 2}, 1);
    return file;
}

/* A bit for the step of each scalar that is found. */
static unsigned steps_in(struct slice window, size_t *damage_count)
{
    unsigned steps = 0;
    *damage_count = 0;
    for (struct record record; (record = events_next_record(window)).size;) {
        struct event event;
        struct event_scalar scalar;
        window = slice_from(window, record.size);
        *damage_count += record.kind == RECORD_DAMAGED;
        if (record.kind != RECORD_WHOLE)
            continue;
        require(events_parse(record.bytes, &event) && events_take_scalar(&event, &scalar));
        assert_slice_is(scalar.tag, "loss");
        require(scalar.value == (double)event.step / 2 && event.time_us == event.step * 1000001);
        steps |= 1U << event.step;
    }
    return steps;
}

static void a_cut_file_gives_its_whole_records(void **state)
{
    struct buf file = sample_file();
    for (size_t size = 0, damage_count; size <= file.size; size++) {
        assert_int_equal(steps_in((struct slice){file.data, size}, &damage_count),
                         (1U << size / (file.size / EVENT_COUNT)) - 1);
        assert_int_equal(damage_count, 0);
    }
    buf_fini(&file);
}

static void a_flipped_bit_costs_one_record(void **state)
{
    struct buf file = sample_file();
    unsigned char *bytes = (unsigned char *)file.data;
    for (size_t bit = 0, damage_count; bit < 8 * file.size; bit++) {
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        assert_int_equal(steps_in(buf_slice(&file), &damage_count),
                         ((1U << EVENT_COUNT) - 1) ^ (1U << bit / 8 / (file.size / EVENT_COUNT)));
        assert_int_equal(damage_count, 1);
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
    }
    buf_fini(&file);
}

static void a_large_record_is_skipped_by_its_head(void **state)
{
    char head[RECORD_HEAD_BYTES];
    memcpy(head, &(uint64_t){EVENT_MAX_BYTES}, 8);
    memcpy(head + 8, &(uint32_t){record_checksum((struct slice){head, 8})}, 4);
    struct record record = events_next_record((struct slice){head, sizeof head});
    assert_int_equal(record.kind, RECORD_TOO_LARGE);
    assert_int_equal(record.size, EVENT_MAX_BYTES + 16);
}

/* NaN if the tensor is no scalar. */
static double scalar_of(struct slice tensor)
{
    struct buf summary = BUF_WITH_LIMIT(KIB);
    size_t value = protowire_open(&summary, SUMMARY_VALUE);
    protowire_add_bytes(&summary, VALUE_TENSOR, tensor);
    protowire_close(&summary, value);
    struct event_scalar scalar;
    bool is_scalar = events_take_scalar(&(struct event){.values = buf_slice(&summary)}, &scalar);
    buf_fini(&summary);
    return is_scalar ? scalar.value : NAN;
}

static void a_tensor_of_one_number_is_a_scalar(void **state)
{
    require(scalar_of(SLICE("\x08\x01\x22\x04\0\0\xc0\x3f")) == 1.5); /* a float's content */
    require(scalar_of(SLICE("\x08\x01\x2a\x04\0\0\xc0\x3f")) == 1.5); /* in a packed list */
    require(scalar_of(SLICE("\x08\x01\x2d\0\0\xc0\x3f")) == 1.5);     /* and an unpacked one */
    require(scalar_of(SLICE("\x08\x02\x22\x08\0\0\0\0\0\0\x04\xc0")) == -2.5);
    require(scalar_of(SLICE("\x08\x03\x22\x04\xfe\xff\xff\xff")) == -2);
    require(scalar_of(SLICE("\x08\x09\x52\x02\xac\x02")) == 300);
    require(isnan(scalar_of(SLICE("\x08\x09\x52\x02\x01\x02"))));         /* two numbers */
    require(isnan(scalar_of(SLICE("\x08\x01\x22\x08\0\0\0\0\0\0\0\0")))); /* and two more */
    require(isnan(scalar_of(SLICE("\x08\x07\x42\x01x"))));                /* a string */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_file_gives_its_whole_records),
        cmocka_unit_test(a_flipped_bit_costs_one_record),
        cmocka_unit_test(a_large_record_is_skipped_by_its_head),
        cmocka_unit_test(a_tensor_of_one_number_is_a_scalar),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
