#include "engine/data/read/byte_stream.h"

#include <zlib.h>

bool byte_stream_open(struct byte_stream *s, const struct source_file *file, struct err *err)
{
    *s = (struct byte_stream){.file = gzopen(file->path, "rbe"), .name = file->name};
    if (!s->file)
        return err_system(err, "cannot open %s", file->name);
    gzbuffer(s->file, 32 * KIB);
    return true;
}

void byte_stream_close(struct byte_stream *s)
{
    if (s->file)
        gzclose(s->file);
    s->file = NULL;
}

bool byte_stream_read(struct byte_stream *s, void *to, size_t size, size_t *got, struct err *err)
{
    int count = gzread(s->file, to, (unsigned)size), status;
    gzerror(s->file, &status);
    if (status == Z_ERRNO)
        return err_system(err, "cannot read %s", s->name);
    if (count < 0 || status != Z_OK)
        return err_set(err, ERR_DATA_LOSS, "%s: the gzip data is %s near byte %lld", s->name,
                       status == Z_BUF_ERROR ? "truncated" : "damaged",
                       (long long)gzoffset(s->file));
    *got = (size_t)count;
    return true;
}

bool byte_stream_is_gzip(const struct byte_stream *s)
{
    return !gzdirect(s->file);
}
