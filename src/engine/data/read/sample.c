#include "engine/data/read/sample.h"

#include "base/mem.h"
#include "base/text.h"

#define SAMPLE_MAX_FIELDS ((size_t)400000)

static void add_record(struct sample *sample, const struct csv_record *scanned, size_t offset,
                       const struct strset *expected_names)
{
    struct sample_record *record = &sample->records[sample->count++];
    size_t bytes = scanned->count * sizeof *scanned->fields;
    *record = (struct sample_record){
        .fields = memcpy(arena_alloc(&sample->arena, bytes), scanned->fields, bytes),
        .count = scanned->count,
        .filled = scanned->filled,
        .offset = offset,
        .is_comment = slice_starts_with(scanned->fields[0].text, SLICE("#")) ||
                      slice_starts_with(scanned->fields[0].text, SLICE("```")),
    };
    struct buf scratch = BUF_WITH_LIMIT(TABLE_MAX_NAME_BYTES);
    for (size_t i = 0; i < record->count; i++) {
        struct slice text = slice_trim(record->fields[i].text);
        bool is_number = numeral_of_text(text, MARK_POINT).kind == NUMERAL_NUMBER;
        record->numbers += is_number;
        if (expected_names && text.size)
            record->expected +=
                strset_find(expected_names, is_number ? text : text_fold(text, &scratch)) !=
                STRSET_NONE;
    }
    buf_fini(&scratch);
}

static void summarise(struct sample *sample)
{
    size_t best_votes = 0, voters = 0, numbers = 0, filled = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const struct sample_record *record = &sample->records[i];
        size_t votes = 0;
        for (size_t j = 0; j < sample->count; j++)
            votes += sample->records[j].count == record->count;
        if (record->is_comment && record->count == 1)
            votes = 0;
        else
            voters++;
        if (votes > best_votes || (votes == best_votes && record->count > sample->width)) {
            best_votes = votes;
            sample->width = record->count;
        }
        numbers += record->numbers;
        filled += record->filled;
        sample->most_expected = MAX(sample->most_expected, record->expected);
    }
    sample->consistency = voters ? (double)MIN(best_votes, voters) / (double)voters : 0;
    sample->number_share = filled ? (double)numbers / (double)filled : 0;
}

struct sample *sample_new(struct csv_syntax syntax, struct slice text, bool text_ends_file,
                          const struct strset *expected_names)
{
    struct sample *sample = NEW(struct sample);
    sample->syntax = syntax;
    struct csv_record record = {0};
    size_t offset = 0, fields = 0;
    while (offset < text.size && sample->count < SAMPLE_MAX_RECORDS && fields < SAMPLE_MAX_FIELDS) {
        enum csv_status status =
            csv_scan(syntax, slice_from(text, offset), text_ends_file, &record);
        sample->too_wide = status == CSV_TOO_MANY_FIELDS;
        if (status != CSV_RECORD)
            break;
        if (record.filled && !csv_record_is_rule(&record)) {
            add_record(sample, &record, offset, expected_names);
            fields += record.count;
        }
        sample->stray_quotes += record.has_stray_quote;
        offset += record.size;
    }
    csv_record_fini(&record);
    summarise(sample);
    return sample;
}

void sample_free(struct sample *sample)
{
    if (sample)
        arena_fini(&sample->arena);
    free(sample);
}
