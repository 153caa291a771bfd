/* Any bytes may be read as a log. Written as a job's output, in any pieces, they all come back. */
#include <assert.h>
#include <unistd.h>

#include "runner/transcript.h"
#include "support/disk.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_line(void *lines, enum log_stream stream, int64_t time_us, struct slice line)
{
    assert(stream <= STREAM_WARNING && time_us >= 0 && !memchr(line.data, '\n', line.size));
    buf_add(lines, line);
    buf_add_char(lines, '\n');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct buf lines = BUF_WITH_LIMIT(16 * MIB);
    size_t taken = transcript_parse(input, add_line, &lines);
    assert(taken <= size);

    static struct transcript writer;
    struct path path = scratch_file("log", SLICE(""));
    struct err err;
    bool opened = transcript_open(&writer, path.text, TRANSCRIPT_MAX_BYTES, &err);
    assert(opened);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = MIN((size_t)data[at] + 1, size - at);
        transcript_feed(&writer, STREAM_OUT, (int64_t)at, (struct slice){input.data + at, piece});
    }
    transcript_feed(&writer, STREAM_OUT, 0, SLICE("\n"));
    buf_fini(&writer.waiting);
    close(writer.fd); /* transcript_close would sync, which is slow */

    struct buf file = disk_contents(path.text);
    buf_clear(&lines);
    taken = transcript_parse(buf_slice(&file), add_line, &lines);
    assert(taken == file.size);
    if (size && size < TRANSCRIPT_LINE_BYTES && !memchr(data, '\r', size))
        assert(lines.size == size + 1 && memcmp(lines.data, data, size) == 0);
    buf_fini(&file);
    buf_fini(&lines);
    return 0;
}
