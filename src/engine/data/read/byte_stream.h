/* byte_stream.h: a file's bytes from start to end, unzipped on the way if it is gzip. */
#pragma once
#include "base/buf.h"
#include "storage/source.h"

struct byte_stream {
    struct gzFile_s *file;
    const char *name;
};

MUST_USE bool byte_stream_open(struct byte_stream *s, const struct source_file *file,
                               struct err *err);
void byte_stream_close(struct byte_stream *s);

/* Reads `size` bytes, at most 1 GiB; `*got` is less only at the end. */
MUST_USE bool byte_stream_read(struct byte_stream *s, void *to, size_t size, size_t *got,
                               struct err *err);
bool byte_stream_is_gzip(const struct byte_stream *s);
