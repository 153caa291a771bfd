/* output.h: UTF-8 text on its way to standard output, or to a file that appears only when it is
 * complete. It is converted to the file's encoding, and gzipped if the name ends in .gz. */
#pragma once
#include <iconv.h>
#include <zlib.h>

#include "base/file.h"

struct output {
    struct buf text; /* append here, then call output_flush */
    struct buf converted;
    struct file_writer file;
    bool to_file, converts, zips;
    iconv_t converter;
    z_stream zip;
};

/* `path` is NULL for standard output. Close it whether or not this succeeds. */
MUST_USE bool output_open(struct output *out, const char *path, const char *encoding,
                          struct err *err);
void output_close(struct output *out);

MUST_USE bool output_flush(struct output *out, struct err *err);
MUST_USE bool output_commit(struct output *out, struct err *err);

bool encoding_can_hold(const char *encoding, struct slice text);
