/* Whatever cells are written as delimited text come back, wherever the buffers happen to end. */
#include "base/rng.h"
#include "engine/data/read/table.h"
#include "support/scratch.h"
#include "support/test.h"

#define COLUMNS 4
#define CELL_MAX_PIECES 6

/* Writing and checking each draw the cells from their own copy of the generator. */
struct script {
    struct rng rng;
    struct csv_syntax syntax;
    const char *line_end;
    size_t rows;
    uint64_t line;
    struct buf cell;
};

static struct script script_new(uint64_t seed, size_t rows)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    return (struct script){
        .rng = {seed},
        .syntax = {.separator = ",;\t|"[seed % 4]},
        .line_end = line_ends[seed % 3],
        .rows = rows,
        .cell = BUF_WITH_LIMIT(KIB),
    };
}

static struct slice next_cell(struct script *s, size_t column)
{
    static const char *const pieces[] = {"a", "7", " ",    "\"", ",",  ";",  "\t",
                                         "|", "é", "\r\n", "\n", "\r", "東", "😀"};
    buf_clear(&s->cell);
    if (column == 0) /* a row of empty cells would be skipped */
        buf_add_char(&s->cell, 'r');
    for (uint64_t left = rng_below(&s->rng, CELL_MAX_PIECES + 1); left > 0; left--)
        buf_add(&s->cell, slice_of(pieces[rng_below(&s->rng, COUNT_OF(pieces))]));
    return buf_slice(&s->cell);
}

static void write_cell(struct csv_syntax syntax, struct slice cell, struct buf *out)
{
    bool quoted = slice_trim(cell).size != cell.size;
    for (size_t i = 0; i < cell.size; i++)
        quoted |= cell.data[i] == syntax.separator || strchr("\"\r\n", cell.data[i]);
    buf_add(out, quoted ? SLICE("\"") : SLICE(""));
    for (size_t i = 0; i < cell.size; i++) {
        if (cell.data[i] == '"')
            buf_add_char(out, syntax.backslash_quotes ? '\\' : '"');
        buf_add_char(out, cell.data[i]);
    }
    buf_add(out, quoted ? SLICE("\"") : SLICE(""));
}

static void write_rows(struct script s, struct buf *out)
{
    for (size_t i = 0; i < s.rows * COLUMNS; i++) {
        write_cell(s.syntax, next_cell(&s, i % COLUMNS), out);
        if (i % COLUMNS < COLUMNS - 1)
            buf_add_char(out, s.syntax.separator);
        else
            buf_add(out, slice_of(s.line_end));
    }
    require(!out->failed);
    buf_fini(&s.cell);
}

static void check_cells(struct script *s, const struct cell *cells)
{
    for (size_t column = 0; column < COLUMNS; column++) {
        struct slice expected = next_cell(s, column);
        s->line += count_line_ends(expected);
        assert_slice_is(cells[column].text, buf_string(&s->cell));
    }
    s->line++;
}

/* Each cut is copied to the heap, so that reading past it is caught. */
static void check_every_cut(struct csv_syntax syntax, struct slice text, size_t record_size)
{
    struct csv_record record = {0};
    for (size_t size = 1; size <= MIN(record_size + 2, text.size); size++) {
        char *copy = malloc(size);
        require(copy);
        memcpy(copy, text.data, size);
        enum csv_status status = csv_scan(syntax, (struct slice){copy, size}, false, &record);
        if (status != CSV_NEEDS_MORE || size == record_size + 2) {
            assert_int_equal(status, CSV_RECORD);
            assert_int_equal(record.size, record_size);
            assert_int_equal(record.count, COLUMNS);
        }
        free(copy);
    }
    csv_record_fini(&record);
}

static void a_record_is_whole_or_waits_for_more(void **state)
{
    for (uint64_t seed = 0; seed < 120; seed++) {
        struct script s = script_new(seed, 10);
        s.syntax.backslash_quotes = seed % 5 == 0;
        struct buf text = BUF_WITH_LIMIT(MIB);
        write_rows(s, &text);

        struct csv_record record = {0};
        struct slice rest = buf_slice(&text);
        for (size_t row = 0; row < s.rows; row++, rest = slice_from(rest, record.size)) {
            assert_int_equal(csv_scan(s.syntax, rest, true, &record), CSV_RECORD);
            assert_int_equal(record.count, COLUMNS);
            check_every_cut(s.syntax, rest, record.size);
            csv_unescape(s.syntax, &record);
            s.line = 0;
            check_cells(&s, record.fields);
            assert_int_equal(record.lines, s.line);
        }
        assert_int_equal(rest.size, 0);
        csv_record_fini(&record);
        buf_fini(&text);
        buf_fini(&s.cell);
    }
}

static bool check_row(void *context, const struct sheet *sheet, struct err *err)
{
    struct script *s = context;
    assert_int_equal(sheet->place.number, s->line);
    check_cells(s, sheet->cells);
    s->rows--;
    return true;
}

static struct path save_as(const char *encoding, struct slice text)
{
    size_t room = 2 * text.size, left = room;
    char *bytes = malloc(room), *to = bytes, *from = (char *)text.data;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    require(bytes && iconv(converter, &from, &text.size, &to, &left) == 0);
    iconv_close(converter);
    struct path path = scratch_file("table.csv", (struct slice){bytes, room - left});
    free(bytes);
    return path;
}

static void a_file_of_many_chunks_reads_back_with_its_line_numbers(void **state)
{
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct script s = script_new(seed, 20000);
        char separator = s.syntax.separator;
        struct buf text = BUF_WITH_LIMIT(4 * MIB);
        buf_printf(&text, "a%cb%cc%cd%s", separator, separator, separator, s.line_end);
        write_rows(s, &text);
        struct path path = save_as(seed < 16 ? "UTF-8" : "UTF-16", buf_slice(&text));

        struct err err;
        struct read_options options = {.separator = separator, .header = HEADER_YES};
        struct table *table = table_open(path.text, PART_TRAINING, &options, &err);
        assert_ok(table);
        s.line = 2;
        assert_ok(table_read(table, check_row, &s, &err));
        assert_int_equal(s.rows, 0);
        table_close(table);
        buf_fini(&text);
        buf_fini(&s.cell);
    }
}

static void liberties_are_allowed(void **state)
{
    static const struct {
        char separator;
        const char *text, *fields[2];
    } cases[] = {
        {',', " a , \"b,c\" \n", {"a", "b,c"}},
        {',', "5\" disk,b", {"5\" disk", "b"}},
        {',', "\"Big\" Joe,b", {"\"Big\" Joe", "b"}},
        {',', "\"C:\\\",b", {"C:\\", "b"}},
        {' ', "  a \t b  \n", {"a", "b"}},
        {'\t', "\"a\tb\nc\td\n", {"\"a", "b"}},
        {'\t', "\"a\tb\nc\t\"d\n", {"\"a", "b"}},
    };
    struct csv_record record = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct csv_syntax syntax = {.separator = cases[i].separator};
        assert_int_equal(csv_scan(syntax, slice_of(cases[i].text), true, &record), CSV_RECORD);
        assert_int_equal(record.count, 2);
        assert_slice_is(record.fields[0].text, cases[i].fields[0]);
        assert_slice_is(record.fields[1].text, cases[i].fields[1]);
    }
    csv_record_fini(&record);
}

static void stray_quotes_do_not_swallow_rows(void **state)
{
    struct csv_syntax syntax = {.separator = ','};
    struct csv_record record = {0};
    assert_int_equal(csv_scan(syntax, SLICE("\"a,b\nc,d\n"), true, &record), CSV_UNCLOSED_QUOTE);
    assert_int_equal(csv_scan(syntax, SLICE("\"a,b\nc,\"d\ne,f\n"), false, &record),
                     CSV_UNCLOSED_QUOTE);
    csv_record_fini(&record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_whole_or_waits_for_more),
        cmocka_unit_test(a_file_of_many_chunks_reads_back_with_its_line_numbers),
        cmocka_unit_test(liberties_are_allowed),
        cmocka_unit_test(stray_quotes_do_not_swallow_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
