#include "cli/facts.h"

#include <time.h>

#include "base/timestamp.h"

static bool time_of(const json_t *object, const char *field, int64_t *time_us)
{
    return timestamp_parse(json_slice(json_object_get(object, field)), time_us);
}

struct brief facts_local_time(const json_t *object, const char *field)
{
    struct brief out = {""};
    int64_t time_us;
    struct tm local;
    if (time_of(object, field, &time_us) && localtime_r(&(time_t){time_us / SECOND_US}, &local))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &local);
    return out;
}

struct brief facts_running_time(const json_t *object)
{
    struct brief out = {""};
    int64_t start, end = timestamp_now();
    if (!time_of(object, "startTime", &start))
        return out;
    time_of(object, "endTime", &end);
    long long seconds = (end - start) / SECOND_US;
    if (seconds < 60)
        snprintf(out.text, sizeof out.text, "%.1fs", (double)MAX(end - start, 0) / 1e6);
    else if (seconds < 3600)
        snprintf(out.text, sizeof out.text, "%lldm%02llds", seconds / 60, seconds % 60);
    else
        snprintf(out.text, sizeof out.text, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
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
