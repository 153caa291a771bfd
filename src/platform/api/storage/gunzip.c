#include "platform/api/storage/gunzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/mem.h"

#define GZIP_ONLY (16 + MAX_WBITS)

struct gunzip {
    z_stream stream;
    bool (*take)(void *context, struct slice piece, struct err *err);
    void *context;
    bool is_inside_member;
    unsigned char out[64 * KIB];
};

struct gunzip *gunzip_new(bool (*take)(void *context, struct slice piece, struct err *err),
                          void *context)
{
    struct gunzip *gunzip = NEW(struct gunzip);
    gunzip->take = take;
    gunzip->context = context;
    inflateInit2(&gunzip->stream, GZIP_ONLY); /* if it fails, so does inflate */
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip)
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool gunzip_add(void *gunzip, struct slice piece, struct err *err)
{
    struct gunzip *g = gunzip;
    z_stream *z = &g->stream;
    for (bool is_full = false; piece.size || is_full;) {
        z->next_in = (const unsigned char *)piece.data;
        z->avail_in = (unsigned)MIN(piece.size, GIB);
        z->next_out = g->out;
        z->avail_out = sizeof g->out;
        int result = inflate(z, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return err_set(err, ERR_INVALID_ARGUMENT, "the data is not gzip: %s",
                           z->msg ? z->msg : zError(result));
        piece = slice_from(piece, (size_t)((const char *)z->next_in - piece.data));
        struct slice out = {(const char *)g->out, sizeof g->out - z->avail_out};
        if (out.size && !g->take(g->context, out, err))
            return false;
        g->is_inside_member = result != Z_STREAM_END;
        is_full = g->is_inside_member && z->avail_out == 0;
        if (result == Z_STREAM_END)
            inflateReset(z); /* another member may follow */
    }
    return true;
}

bool gunzip_end(const struct gunzip *gunzip, struct err *err)
{
    return !gunzip->is_inside_member ||
           err_set(err, ERR_INVALID_ARGUMENT, "the gzip data is cut short");
}
