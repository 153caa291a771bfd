/* Rows of IDX, the format of MNIST: two zero bytes, a type, a rank, a 32-bit size for each
 * dimension, then the values, all big-endian. Each item is a row with one tensor, and with a label
 * if a file of labels lies beside it. */
#include <math.h>

#include "base/mem.h"
#include "base/number.h"
#include "engine/data/read/reader.h"

enum {
    IDX_U8 = 0x08,
    IDX_I8 = 0x09,
    IDX_I16 = 0x0b,
    IDX_I32 = 0x0c,
    IDX_F32 = 0x0d,
    IDX_F64 = 0x0e
};

struct idx_file {
    struct byte_stream bytes;
    unsigned type;
    uint64_t items;
    struct tensor item;
    unsigned char *raw; /* one item */
};

struct idx_reader {
    struct reader reader;
    struct idx_file images, labels;
    struct path labels_path;
    uint32_t input_column, label_column;
    float *values;
    struct number_text label;
};

static size_t value_size(unsigned type)
{
    static const uint8_t sizes[] = {
        [IDX_U8] = 1, [IDX_I8] = 1, [IDX_I16] = 2, [IDX_I32] = 4, [IDX_F32] = 4, [IDX_F64] = 8};
    return type < COUNT_OF(sizes) ? sizes[type] : 0;
}

static uint64_t big_endian(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static double value_at(const struct idx_file *file, size_t index)
{
    size_t size = value_size(file->type);
    union {
        uint64_t bits;
        double value;
    } wide = {big_endian(file->raw + index * size, size)};
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    switch (file->type) {
    case IDX_I8:
        return (int8_t)wide.bits;
    case IDX_I16:
        return (int16_t)wide.bits;
    case IDX_I32:
        return (int32_t)wide.bits;
    case IDX_F32:
        return narrow.value;
    case IDX_F64:
        return wide.value;
    default:
        return narrow.bits;
    }
}

static size_t read_rank(struct idx_file *file)
{
    unsigned char magic[4];
    size_t got;
    struct err ignored; /* reading it as text will meet the same error, and report it */
    if (!byte_stream_read(&file->bytes, magic, sizeof magic, &got, &ignored) ||
        got < sizeof magic || magic[0] || magic[1] || !value_size(magic[2]))
        return 0;
    file->type = magic[2];
    return magic[3];
}

size_t idx_rank(const struct source_file *source)
{
    struct idx_file file;
    struct err ignored;
    size_t rank = byte_stream_open(&file.bytes, source, &ignored) ? read_rank(&file) : 0;
    byte_stream_close(&file.bytes);
    return rank;
}

bool idx_find_labels(const char *images_path, struct path *labels_path)
{
    const char *name = path_name(images_path), *word = strstr(name, "images");
    if (!word)
        return false;
    struct path *path = labels_path;
    *path = path_format("%.*slabels%s", (int)(word - images_path), images_path, word + 6);
    char *rank = strstr(path->text + (name - images_path), "idx");
    if (rank && rank[3] >= '2' && rank[3] <= '9')
        rank[3] = '1';
    if (file_exists(path->text))
        return true;

    struct slice stem = slice_of(path->text); /* only one of the two may have been unpacked */
    bool was_zipped = slice_take_suffix(&stem, SLICE(".gz"));
    *path = path_format("%.*s%s", (int)stem.size, stem.data, was_zipped ? "" : ".gz");
    return file_exists(path->text);
}

static bool open_file(struct idx_file *file, const struct source_file *source, struct err *err)
{
    if (!byte_stream_open(&file->bytes, source, err))
        return false;
    size_t rank = read_rank(file), got;
    if (rank == 0 || rank > TENSOR_MAX_RANK + 1)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s is not an IDX file of 1 to %d dimensions",
                       source->name, TENSOR_MAX_RANK + 1);
    unsigned char sizes[4 * (TENSOR_MAX_RANK + 1)];
    if (!byte_stream_read(&file->bytes, sizes, 4 * rank, &got, err))
        return false;
    if (got < 4 * rank)
        return err_set(err, ERR_DATA_LOSS, "%s is truncated inside its header", source->name);

    file->items = big_endian(sizes, 4);
    file->item = (struct tensor){.rank = rank - 1, .count = 1, .is_bytes = file->type == IDX_U8};
    for (size_t i = 0; i < file->item.rank; i++) {
        file->item.shape[i] = big_endian(sizes + 4 * (i + 1), 4);
        file->item.count *= file->item.shape[i];
        if (file->item.count == 0 || file->item.count > TENSOR_MAX_VALUES)
            return err_set(err, ERR_OUT_OF_RANGE, "%s: an item must have 1 to %zu values",
                           source->name, TENSOR_MAX_VALUES);
    }
    file->raw = mem_new(file->item.count, value_size(file->type));
    return true;
}

static bool read_item(struct idx_file *file, uint64_t number, struct err *err)
{
    size_t size = file->item.count * value_size(file->type), got;
    if (!byte_stream_read(&file->bytes, file->raw, size, &got, err))
        return false;
    if (number > file->items && got > 0)
        return err_set(err, ERR_DATA_LOSS, "%s goes on past the %llu items that its header gives",
                       file->bytes.name, (unsigned long long)file->items);
    if (number <= file->items && got < size)
        return err_set(err, ERR_DATA_LOSS, "%s is truncated: it ends in item %llu of %llu",
                       file->bytes.name, (unsigned long long)number,
                       (unsigned long long)file->items);
    return true;
}

static bool convert_item(struct idx_reader *r, struct err *err)
{
    const size_t count = r->images.item.count;
    const unsigned char *restrict raw = r->images.raw;
    float *restrict values = r->values;
    if (r->images.item.is_bytes) {
        for (size_t i = 0; i < count; i++)
            values[i] = raw[i];
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        double value = value_at(&r->images, i);
        if (!(fabs(value) <= NUMERAL_LARGEST))
            return err_set(err, ERR_INVALID_ARGUMENT, PLACE_FORMAT ": value %zu is not finite",
                           PLACE_ARGS(r->reader.sheet->place), i + 1);
        values[i] = (float)value;
    }
    return true;
}

static bool next(struct reader *reader, bool *ended, struct err *err)
{
    struct idx_reader *r = (struct idx_reader *)reader;
    struct sheet *sheet = reader->sheet;
    uint64_t number = ++sheet->place.number;
    if (!read_item(&r->images, number, err) ||
        (r->labels.raw && !read_item(&r->labels, number, err)))
        return false;
    *ended = number > r->images.items;
    if (*ended)
        return true;

    sheet->cells[r->input_column] =
        (struct cell){.kind = CELL_TENSOR, .text = SLICE(""), .tensor = &r->images.item};
    if (r->labels.raw) {
        double label = value_at(&r->labels, 0);
        r->label = isfinite(label) ? number_format(label, 15) : (struct number_text){0};
        sheet->cells[r->label_column] = (struct cell){
            .kind = CELL_NUMBER, .text = {r->label.text, r->label.size}, .number = label};
    }
    return convert_item(r, err);
}

static bool open_labels(struct idx_reader *r, struct err *err)
{
    const char *path = r->labels_path.text;
    if (!open_file(&r->labels, &(struct source_file){path, path}, err))
        return false;
    if (r->labels.item.count != 1 || r->labels.items != r->images.items)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s has %llu labels, but %s has %llu items", path,
                       (unsigned long long)r->labels.items * r->labels.item.count,
                       r->images.bytes.name, (unsigned long long)r->images.items);
    return sheet_column(r->reader.sheet, SLICE(IDX_LABEL_COLUMN), &r->label_column, err);
}

static bool start(struct idx_reader *r, const struct source_file *file, struct err *err)
{
    if (!open_file(&r->images, file, err))
        return false;
    if (r->images.item.rank == 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "%s holds only labels; name the file of images, or its folder", file->name);
    r->images.item.values = r->values = NEW_ARRAY(float, r->images.item.count);
    r->reader.dialect.gzipped = byte_stream_is_gzip(&r->images.bytes);
    r->reader.sheet->place.unit = "item";
    return sheet_column(r->reader.sheet, SLICE(IDX_INPUT_COLUMN), &r->input_column, err) &&
           (!idx_find_labels(file->path, &r->labels_path) || open_labels(r, err));
}

static void free_reader(struct reader *reader)
{
    struct idx_reader *r = (struct idx_reader *)reader;
    byte_stream_close(&r->images.bytes);
    byte_stream_close(&r->labels.bytes);
    free(r->images.raw);
    free(r->labels.raw);
    free(r->values);
    free(r);
}

struct reader *idx_reader_new(struct sheet *sheet, const struct source_file *file, struct err *err)
{
    struct idx_reader *r = NEW(struct idx_reader);
    r->reader = (struct reader){next, free_reader, sheet, {.format = FORMAT_IDX}};
    if (start(r, file, err))
        return &r->reader;
    free_reader(&r->reader);
    return NULL;
}
