/* Any bytes may be in a metric file, at one look and at the next. A form feed parts the two. */
#include <assert.h>

#include "platform/control/tuning/report_line.h"
#include "runner/metric_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct slice whole_lines(struct slice text)
{
    while (text.size && text.data[text.size - 1] != '\n')
        text.size--;
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data, size};
    struct slice seen = whole_lines(slice_take_until(&rest, '\f')), now = whole_lines(rest);
    struct slice news = metric_file_news(seen, now);
    size_t old = now.size - news.size;
    assert(slice_ends_with(now, news) && (old == 0 || now.data[old - 1] == '\n'));
    assert(old == 0 || memmem(seen.data, seen.size, now.data, old));
    assert(metric_file_news(now, now).size == 0);

    while (rest.size) {
        struct report_line line;
        struct err err;
        bool ok = report_line_parse(slice_take_until(&rest, '\n'), &line, &err);
        assert(ok == (line.count > 0) && line.step >= 0 && line.time_us >= 0 && line.trial >= 0);
        for (size_t i = 0; i < line.count; i++)
            assert(json_object_get(line.held, line.metrics[i].name));
        report_line_fini(&line);
    }
    return 0;
}
