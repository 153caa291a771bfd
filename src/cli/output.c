#include "cli/output.h"

#include <unistd.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

bool output_open(struct output *out, const char *path, const char *encoding, struct err *err)
{
    *out = (struct output){
        .text = BUF_WITH_LIMIT(4 * GIB),
        .converted = BUF_WITH_LIMIT(16 * GIB),
        .file.fd = -1,
        .to_file = path != NULL,
    };
    if (strcmp(encoding, "UTF-8") != 0) {
        out->converter = iconv_open(encoding, "UTF-8");
        out->converts = (intptr_t)out->converter != -1;
        if (!out->converts)
            return err_system(err, "cannot write the encoding %s", encoding);
    }
    if (path && slice_ends_with(slice_of(path), SLICE(".gz"))) {
        out->zips = deflateInit2(&out->zip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                                 Z_DEFAULT_STRATEGY) == Z_OK;
        if (!out->zips)
            return err_set(err, ERR_RESOURCE_EXHAUSTED, "not enough memory to compress %s", path);
    }
    return !path || file_writer_open(&out->file, path, err);
}

void output_close(struct output *out)
{
    if (out->converts)
        iconv_close(out->converter);
    if (out->zips)
        deflateEnd(&out->zip);
    if (out->to_file)
        file_writer_abandon(&out->file);
    buf_fini(&out->text);
    buf_fini(&out->converted);
}

static bool convert(iconv_t converter, struct slice text, struct buf *converted)
{
    size_t room = 4 * text.size + 16, left = room;
    char *from = (char *)text.data, *to = buf_reserve(converted, room);
    bool ok = to && iconv(converter, &from, &text.size, &to, &left) != (size_t)-1;
    converted->size += room - left;
    return ok;
}

bool encoding_can_hold(const char *encoding, struct slice text)
{
    iconv_t converter = iconv_open(encoding, "UTF-8");
    if ((intptr_t)converter == -1)
        return false;
    struct buf converted = BUF_WITH_LIMIT(GIB);
    bool ok = convert(converter, text, &converted);
    buf_fini(&converted);
    iconv_close(converter);
    return ok;
}

static bool write_bytes(struct output *out, struct slice bytes, struct err *err)
{
    return out->to_file ? file_writer_add(&out->file, bytes, err)
                        : file_write_all(STDOUT_FILENO, bytes, "to standard output", err);
}

static bool write_zipped(struct output *out, struct slice bytes, bool last, struct err *err)
{
    char chunk[64 * KIB];
    do {
        uInt offered = (uInt)MIN(bytes.size, GIB);
        out->zip.next_in = (Bytef *)bytes.data;
        out->zip.avail_in = offered;
        out->zip.next_out = (Bytef *)chunk;
        out->zip.avail_out = sizeof chunk;
        deflate(&out->zip, last && offered == bytes.size ? Z_FINISH : Z_NO_FLUSH);
        bytes = slice_from(bytes, offered - out->zip.avail_in);
        if (!write_bytes(out, (struct slice){chunk, sizeof chunk - out->zip.avail_out}, err))
            return false;
    } while (bytes.size || out->zip.avail_out == 0);
    return true;
}

static bool write_text(struct output *out, bool last, struct err *err)
{
    if (!buf_check(&out->text, "a batch of output", err))
        return false;
    struct slice bytes = buf_slice(&out->text);
    buf_clear(&out->text);
    buf_clear(&out->converted);
    if (out->converts && !convert(out->converter, bytes, &out->converted))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a value cannot be written in the input's encoding; leave out --out to get "
                       "UTF-8 on standard output");
    if (out->converts)
        bytes = buf_slice(&out->converted);
    return out->zips ? write_zipped(out, bytes, last, err) : write_bytes(out, bytes, err);
}

bool output_flush(struct output *out, struct err *err)
{
    return (out->text.size < 64 * KIB && !out->text.failed) || write_text(out, false, err);
}

bool output_commit(struct output *out, struct err *err)
{
    return write_text(out, true, err) && (!out->to_file || file_writer_commit(&out->file, err));
}
