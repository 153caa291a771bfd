#include "engine/data/read/table.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/stop.h"
#include "base/text.h"

bool sheet_column(struct sheet *sheet, struct slice name, uint32_t *index, struct err *err)
{
    *index = strset_find(&sheet->names, name);
    if (*index != STRSET_NONE)
        return true;
    if (name.size > TABLE_MAX_NAME_BYTES)
        return err_set(err, ERR_OUT_OF_RANGE, "%s: the column name \"%s\" is over %zu bytes long",
                       sheet->place.file, text_shown(name).text, TABLE_MAX_NAME_BYTES);
    if (sheet->names.count == TABLE_MAX_COLUMNS)
        return err_set(err, ERR_OUT_OF_RANGE, "%s has more than %d columns", sheet->place.file,
                       TABLE_MAX_COLUMNS);
    *index = strset_add(&sheet->names, name);
    if (*index == sheet->capacity) {
        sheet->capacity = 2 * sheet->capacity + 16;
        sheet->cells = mem_resize(sheet->cells, *index, sheet->capacity, sizeof *sheet->cells);
    }
    sheet->cells[*index].text = SLICE("");
    return true;
}

static bool has_table_extension(const struct source_file *file)
{
    static const char *const extensions[] = {"csv",  "tsv",  "jsonl", "ndjson",
                                             "json", "data", "tab"};
    struct slice name = slice_of(path_name(file->name));
    slice_take_until(&name, '.');
    bool known = false;
    while (name.size) {
        struct slice extension = slice_take_until(&name, '.');
        if (slice_is_word(extension, "gz"))
            break;
        known = false;
        for (size_t i = 0; i < COUNT_OF(extensions); i++)
            known |= slice_is_word(extension, extensions[i]);
    }
    return known;
}

static bool is_idx_images(const struct source_file *file)
{
    return !has_table_extension(file) && idx_rank(file) > 1;
}

static bool is_test_part(const struct source_file *file)
{
    return strstr(path_name(file->name), "t10k") || strstr(path_name(file->name), "test");
}

static bool is_training_part(const struct source_file *file)
{
    return !is_test_part(file);
}

static bool is_not_a_zipped_copy(const struct source_file *file)
{
    struct slice stem = slice_of(file->path);
    return !slice_take_suffix(&stem, SLICE(".gz")) ||
           !file_exists(path_format("%.*s", (int)stem.size, stem.data).text);
}

/* Spark writes an empty file for a partition without rows. */
static bool is_not_empty(const struct source_file *file)
{
    return !byte_stream_is_empty(file);
}

/* Keeps the files that pass, unless none does. Returns how many passed. */
static size_t prefer_files(struct table *table, bool (*passes)(const struct source_file *))
{
    struct source_file *files = table->source.files;
    size_t kept = 0;
    for (size_t i = 0; i < table->file_count; i++) {
        struct source_file file = files[i];
        if (passes(&file)) {
            files[i] = files[kept];
            files[kept++] = file;
        }
    }
    if (kept)
        table->file_count = kept;
    return kept;
}

static void choose_files(struct table *table, enum table_part part)
{
    table->file_count = table->source.count;
    if (table->file_count == 1)
        return;
    if (table->source.is_folder)
        prefer_files(table, is_not_a_zipped_copy);
    if (prefer_files(table, is_idx_images)) {
        size_t all = table->file_count;
        prefer_files(table, part == PART_TEST ? is_test_part : is_training_part);
        table->has_test_part = table->file_count < all;
        return;
    }
    if (table->source.is_folder)
        prefer_files(table, has_table_extension);
    prefer_files(table, is_not_empty);
    if (table->file_count < table->source.count)
        log_info("%s: leaving out %zu file(s) that are empty, copies or not tables, such as %s",
                 table->source.name, table->source.count - table->file_count,
                 path_name(table->source.files[table->file_count].name));
}

static void close_file(struct table *table)
{
    if (table->reader)
        table->reader->free(table->reader);
    table->reader = NULL;
    text_stream_close(&table->stream);
    table->stream = (struct text_stream){0};
}

static bool check_same_format(const struct table *table, struct err *err)
{
    enum file_format format = table->reader->dialect.format;
    if (table->next_file == 1 || format == table->dialect.format)
        return true;
    return err_set(err, ERR_INVALID_ARGUMENT,
                   "%s is %s, but %s is %s; choose the files with a pattern in quotes",
                   table->sheet.place.file, file_format_name(format), table->source.files[0].name,
                   file_format_name(table->dialect.format));
}

static bool open_next_file(struct table *table, struct err *err)
{
    const struct source_file *file = &table->source.files[table->next_file++];
    struct sheet *sheet = &table->sheet;
    sheet->place = (struct place){.file = file->name, .unit = "line"};
    for (uint32_t i = 0; i < sheet->names.count; i++)
        sheet->cells[i] = (struct cell){.kind = CELL_ABSENT, .text = SLICE("")};

    if (idx_rank(file) > 0)
        table->reader = idx_reader_new(sheet, file, err);
    else if (!text_stream_open(&table->stream, file, table->options.encoding, err))
        return false;
    else if (json_reader_recognises(text_stream_window(&table->stream)))
        table->reader = json_reader_new(sheet, &table->stream, &table->options);
    else
        table->reader = csv_reader_new(sheet, &table->stream, &table->options, err);
    return table->reader && check_same_format(table, err);
}

/* Called at the end of a file too, as the encoding may only show late in it. */
static void note_dialect(struct table *table)
{
    table->dialect = table->reader->dialect;
    if (table->dialect.format == FORMAT_IDX)
        return;
    table->dialect.gzipped = byte_stream_is_gzip(&table->stream.bytes);
    table->dialect.encoding = table->stream.encoding;
    table->dialect.has_bom = table->stream.has_bom;
    if (strcmp(table->stream.encoding, "UTF-8") == 0)
        table->dialect.stray_bytes = table->stream.legacy_bytes;
}

/* `known` holds the paths of the files that the table has. */
static bool add_files(struct table *table, const char *name, enum table_part part,
                      struct strset *known, struct err *err)
{
    struct table other = {0};
    bool ok = source_open_in(&other.source, name, table->options.bucket_root, err) &&
              (other.source.spool_fd < 0 ||
               err_set(err, ERR_INVALID_ARGUMENT, "%s is a pipe, so it must be named first",
                       other.source.name));
    if (ok)
        choose_files(&other, part);
    for (size_t i = 0; ok && i < other.file_count; i++) {
        uint32_t known_count = known->count;
        if (strset_add(known, slice_of(other.source.files[i].path)) == known_count)
            ok = source_append(&table->source, other.source.files[i], err);
    }
    source_close(&other.source);
    return ok;
}

static bool gather_files(struct table *table, const char *const *names, size_t count,
                         enum table_part part, struct err *err)
{
    struct source *source = &table->source;
    if (!source_open_in(source, names[0], table->options.bucket_root, err))
        return false;
    choose_files(table, part);
    if (count == 1)
        return true;

    struct strset known = {0};
    source->count = table->file_count;
    for (size_t i = 0; i < source->count; i++)
        strset_add(&known, slice_of(source->files[i].path));
    bool ok = true;
    for (size_t i = 1; ok && i < count; i++)
        ok = add_files(table, names[i], part, &known, err);
    strset_fini(&known);
    table->file_count = source->count;
    prefer_files(table, is_not_empty);
    struct path name = path_format("%s (and %zu more)", source->name, count - 1);
    source->name = arena_copy(&source->arena, slice_of(name.text)).data;
    return ok;
}

struct table *table_open_all(const char *const *names, size_t count, enum table_part part,
                             const struct read_options *options, struct err *err)
{
    struct table *table = NEW(struct table);
    table->options = *options;
    if (gather_files(table, names, count, part, err) && open_next_file(table, err)) {
        note_dialect(table);
        return table;
    }
    table_close(table);
    return NULL;
}

struct table *table_open(const char *name, enum table_part part, const struct read_options *options,
                         struct err *err)
{
    return table_open_all(&name, 1, part, options, err);
}

void table_close(struct table *table)
{
    if (!table)
        return;
    close_file(table);
    source_close(&table->source);
    strset_fini(&table->sheet.names);
    free(table->sheet.cells);
    free(table);
}

static bool read_file(struct table *table, row_visitor *visit, void *context, struct err *err)
{
    for (bool ended; table->reader->next(table->reader, &ended, err);) {
        if (ended)
            return true;
        if (!visit(context, &table->sheet, err) || !stop_check(err))
            break;
    }
    return false;
}

bool table_read(struct table *table, row_visitor *visit, void *context, struct err *err)
{
    struct sheet *sheet = &table->sheet;
    sheet->blank_rows = sheet->repeat_headers = (struct tally){0};
    sheet->comment_lines = sheet->total_rows = sheet->short_rows = (struct tally){0};
    bool ok = true;
    while (ok && (table->reader || table->next_file < table->file_count)) {
        ok = (table->reader || open_next_file(table, err)) && read_file(table, visit, context, err);
        if (ok && table->next_file == 1)
            note_dialect(table);
        close_file(table);
    }
    table->next_file = 0;
    sheet->quiet = true;
    return ok;
}

uint32_t table_find_column(const struct table *table, struct slice name)
{
    const struct strset *names = &table->sheet.names;
    struct buf wanted = BUF_WITH_LIMIT(4 * TABLE_MAX_NAME_BYTES), scratch = wanted;
    uint32_t found = strset_find(names, text_normalise(name, &wanted));
    if (found == STRSET_NONE) {
        struct slice folded = text_fold(slice_trim(name), &wanted);
        size_t matches = 0;
        for (uint32_t i = 0; i < names->count; i++)
            if (slice_equal(text_fold(names->items[i], &scratch), folded))
                found = ++matches == 1 ? i : STRSET_NONE;
    }
    buf_fini(&wanted);
    buf_fini(&scratch);
    return found;
}

/* Where the way that the file was read explains why it lacks a column, says so. */
static bool explain_missing(const struct table *table, struct slice name, struct err *err)
{
    const struct strset *names = &table->sheet.names;
    bool is_csv = table->dialect.format == FORMAT_CSV;
    struct path first_part = path_format("%.*s.0", (int)name.size, name.data);
    if (is_csv && names->count == 1 &&
        memmem(names->items[0].data, names->items[0].size, name.data, name.size))
        err_append(err, "; it reads as one column, \"%s\" (see --separator)",
                   text_shown(names->items[0]).text);
    else if (is_csv && !table->dialect.has_header)
        err_append(err, "; it has no header, so its columns are c1 to c%u (see --header)",
                   names->count);
    else if (table->dialect.format == FORMAT_JSON &&
             strset_find(names, slice_of(first_part.text)) != STRSET_NONE)
        err_append(err, "; that key holds many values, but each row must be a record of its own, "
                        "as pandas writes with orient=\"records\"");
    else
        return false;
    return true;
}

bool table_require_column(const struct table *table, struct slice name, uint32_t *index,
                          struct err *err)
{
    *index = table_find_column(table, name);
    if (*index != STRSET_NONE)
        return true;
    const struct strset *names = &table->sheet.names;
    err_format(err, ERR_NOT_FOUND, "%s has no column \"%s\"", table->source.name,
               text_shown(name).text);
    if (explain_missing(table, name, err))
        return false;
    struct nearest nearest = {.word = name};
    for (uint32_t i = 0; i < names->count; i++)
        nearest_offer(&nearest, names->items[i]);
    nearest_suggest(&nearest, err);
    for (uint32_t i = 0; !nearest.best.size && i < MIN(names->count, 13); i++)
        err_append(err, "%s%s", i ? ", " : "; it has ",
                   i < 12 ? text_shown(names->items[i]).text : "...");
    return false;
}

bool table_checksum(const struct table *table, uint64_t *checksum, uint64_t *size_bytes,
                    struct err *err)
{
    *checksum = *size_bytes = 0;
    for (size_t i = 0; i < table->file_count; i++) {
        const char *path = table->source.files[i].path;
        struct path labels;
        if (!source_checksum(path, checksum, size_bytes, err))
            return false;
        if (table->dialect.format == FORMAT_IDX && idx_find_labels(path, &labels) &&
            !source_checksum(labels.text, checksum, size_bytes, err))
            return false;
    }
    return true;
}

void expect_name(struct strset *names, struct slice name)
{
    struct buf scratch = BUF_WITH_LIMIT(TABLE_MAX_NAME_BYTES);
    strset_add(names, text_fold(slice_trim(name), &scratch));
    buf_fini(&scratch);
}
