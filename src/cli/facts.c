#include "cli/facts.h"

#include <time.h>

#include "base/timestamp.h"

struct brief facts_local_time(const json_t *object, const char *field)
{
    struct brief out = {""};
    int64_t time_us;
    struct tm local;
    if (timestamp_parse(json_slice(json_object_get(object, field)), &time_us) &&
        localtime_r(&(time_t){time_us / SECOND_US}, &local))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &local);
    return out;
}

void facts_add(struct grid *grid, const char *title, const char *value)
{
    for (struct slice rest = slice_of(value); rest.size; title = "") {
        struct slice line = slice_take_until(&rest, '\n');
        grid_add(grid, "%s", title);
        grid_add(grid, "%.*s", (int)line.size, line.data);
    }
}

void facts_add_pairs(struct grid *grid, const char *title, json_t *pairs, const char *between)
{
    struct buf text = BUF_WITH_LIMIT(16 * MIB);
    const char *name;
    json_t *value;
    json_object_foreach(pairs, name, value)
        buf_printf(&text, "%s%s%s\n", name, between, json_slice(value).data);
    facts_add(grid, title, buf_string(&text));
    buf_fini(&text);
}
