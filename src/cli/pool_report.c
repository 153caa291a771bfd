#include "cli/pool_report.h"

#include <stdlib.h>

#include "base/number.h"
#include "cli/facts.h"
#include "cli/resource_client.h"
#include "platform/control/pool/shapes.h"

#define LINES BUF_WITH_LIMIT(MIB)

static long long count_in(const json_t *pool, size_t index, const char *key)
{
    const json_t *entry = json_array_get(json_object_get(pool, "resourcePools"), index);
    return strtoll(json_get_string(entry, key), NULL, 10);
}

static void add_machines(struct buf *out, const json_t *pool, size_t index)
{
    struct shape s = shape_at(pool, index);
    buf_printf(out, "%d", (int)s.least);
    if (s.autoscales)
        buf_printf(out, " to %d", (int)s.most);
    buf_printf(out, " x %s", s.name.text);
}

void pool_report_list(const json_t *pools)
{
    struct grid grid = GRID("llllrl");
    grid_add_all(&grid, (const char *[]){"ID", "REGION", "CREATED", "STATE", "IN USE", "MACHINES"});
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        struct buf machines = LINES;
        long long used = 0;
        for (size_t n = 0; n < shape_count(pool); n++) {
            buf_add(&machines, n ? SLICE(", ") : SLICE(""));
            add_machines(&machines, pool, n);
            used += count_in(pool, n, "usedReplicaCount");
        }
        struct slice rest = slice_of(json_get_string(pool, "name")), region = {0};
        for (int part = 0; part < 4; part++)
            region = slice_take_until(&rest, '/');
        grid_add(&grid, "%s", resource_id(pool));
        grid_add(&grid, "%.*s", (int)region.size, region.data);
        grid_add(&grid, "%s", facts_local_time(pool, "createTime").text);
        grid_add(&grid, "%s", json_get_string(pool, "state"));
        grid_add(&grid, "%lld", used);
        grid_add(&grid, "%s", buf_string(&machines));
        buf_fini(&machines);
    }
    grid_print(&grid, stdout);
}

static struct size_text size_in(const json_t *details, const char *key)
{
    const json_t *size = json_object_get(details, key);
    return machine_size_format(
        (struct machine_size){(int64_t)(json_get_number(size, "cpus") * 1000),
                              (int64_t)json_get_count(size, "memoryBytes")});
}

static void tell_machines(struct buf *out, const json_t *pool, const json_t *details)
{
    for (size_t i = 0; i < shape_count(pool); i++) {
        add_machines(out, pool, i);
        buf_printf(out, ": %lld now, %lld in use\n", count_in(pool, i, "replicaCount"),
                   count_in(pool, i, "usedReplicaCount"));
    }
}

static void tell_room(struct buf *out, const json_t *pool, const json_t *details)
{
    if (json_object_get(details, "reserved"))
        buf_printf(out, "%s%s", size_in(details, "reserved").text,
                   json_is_true(json_object_get(details, "isScaledDown"))
                       ? " (scaled down to this machine)"
                       : "");
}

static void tell_jobs(struct buf *out, const json_t *pool, const json_t *details)
{
    const json_t *jobs = json_object_get(details, "jobs");
    buf_printf(out, "%d running, %d waiting", (int)json_get_count(jobs, "running"),
               (int)json_get_count(jobs, "waiting"));
}

static void tell_modules(struct buf *out, const json_t *pool, const json_t *details)
{
    const json_t *modules = json_object_get(json_object_get(details, "options"), "preload");
    for (size_t i = 0; i < json_array_size(modules); i++)
        buf_printf(out, "%s%s", i ? ", " : "", json_string_value(json_array_get(modules, i)));
}

static void tell_image(struct buf *out, const json_t *image)
{
    int waiting = (int)json_get_count(image, "standbysWaiting");
    int starting = (int)json_get_count(image, "standbysStarting");
    buf_printf(out, "%s%s: ", json_get_string(image, "image"),
               json_is_true(json_object_get(image, "isNamed")) ? "" : " (from a job)");
    if (json_object_get(image, "problem"))
        buf_printf(out, "FAILED. %s", json_get_string(image, "problem"));
    else if (json_is_true(json_object_get(image, "isPulling")))
        buf_printf(out, "pulling. %s", json_get_string(image, "waiting"));
    else
        buf_printf(out, json_is_true(json_object_get(image, "isBuilt")) ? "ready" : "building");
    if (waiting || starting)
        buf_printf(out, "; standbys: %d waiting, %d starting", waiting, starting);
    buf_add(out, SLICE("\n"));
}

static void tell_images(struct buf *out, const json_t *pool, const json_t *details)
{
    const json_t *images = json_object_get(details, "images");
    for (size_t i = 0; i < json_array_size(images); i++)
        tell_image(out, json_array_get(images, i));
}

static struct number_text mebibytes(const json_t *object, const char *key)
{
    double size = json_get_number(object, key) / (double)MIB;
    return size < 100 ? number_format(size, 2) : number_with_commas((uint64_t)size);
}

static void tell_data(struct buf *out, const json_t *pool, const json_t *details)
{
    const json_t *data = json_object_get(details, "data");
    const json_t *uris = json_object_get(json_object_get(details, "options"), "data");
    for (size_t i = 0; i < json_array_size(uris); i++) {
        const json_t *found = json_array_get(json_object_get(data, "prefixes"), i);
        buf_printf(out, "%s: ", json_string_value(json_array_get(uris, i)));
        if (!found)
            buf_printf(out, "not read yet\n");
        else if (json_object_get(found, "problem"))
            buf_printf(out, "FAILED. %s\n", json_get_string(found, "problem"));
        else
            buf_printf(out, "%s of %s MiB in memory, in %s file%s\n",
                       mebibytes(found, "cachedBytes").text, mebibytes(found, "bytes").text,
                       number_with_commas(json_get_count(found, "files")).text,
                       json_get_count(found, "files") == 1 ? "" : "s");
    }
    if (data)
        buf_printf(out, "Last read at %s. It may keep %s MiB.", facts_local_time(data, "time").text,
                   mebibytes(data, "limitBytes").text);
}

static const struct {
    const char *title;
    void (*tell)(struct buf *out, const json_t *pool, const json_t *details);
} sections[] = {
    {"Machines", tell_machines}, {"Reserved", tell_room}, {"Jobs", tell_jobs},
    {"Preload", tell_modules},   {"Images", tell_images}, {"Data", tell_data},
};

void pool_report_one(const json_t *pool, const json_t *details)
{
    struct grid grid = GRID("ll");
    facts_add(&grid, "Name", json_get_string(pool, "displayName"));
    facts_add(&grid, "Resource", json_get_string(pool, "name"));
    facts_add(&grid, "State", json_get_string(pool, "state"));
    facts_add(&grid, "Waiting", json_get_string(details, "waiting"));
    facts_add(&grid, "Error", json_get_string(json_object_get(pool, "error"), "message"));
    facts_add(&grid, "Created", facts_local_time(pool, "createTime").text);
    facts_add_pairs(&grid, "Labels", json_object_get(pool, "labels"), "=");
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct buf text = LINES;
        sections[i].tell(&text, pool, details);
        facts_add(&grid, sections[i].title, buf_string(&text));
        buf_fini(&text);
    }
    grid_print(&grid, stdout);
}

static bool check_all(const json_t *items, const char *key, struct err *err)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "problem") && !json_is_false(json_object_get(item, "isNamed")))
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "the pool takes jobs, but %s is not warm; `trainyard pools update` can "
                           "mend that",
                           json_get_string(item, key));
    }
    return true;
}

bool pool_report_check_warm(const json_t *details, struct err *err)
{
    return check_all(json_object_get(details, "images"), "image", err) &&
           check_all(json_object_get(json_object_get(details, "data"), "prefixes"), "uri", err);
}
