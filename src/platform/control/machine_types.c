#include "platform/control/machine_types.h"

#include <stdio.h>

#include "base/macros.h"
#include "base/slice.h"

#define MAX_CPUS 2048
#define MAX_CUSTOM_MIB (64 << 20)

/* Names are FAMILY-SHAPE-COUNT. The first row that matches is taken. */
static const struct shape {
    const char *family; /* NULL for any of `families` */
    const char *name;
    double gib_each;
    int cpus_per_gpu; /* where the count is of GPUs, as in 8g */
    const char *accelerator;
} shapes[] = {
    {"n1", "standard", 3.75},
    {"n1", "highmem", 6.5},
    {"n1", "highcpu", 0.9},
    {"n2", "highcpu", 1},
    {"n2d", "highcpu", 1},
    {"e2", "highcpu", 1},
    {"c4", "standard", 3.75},
    {"c4", "highmem", 7.75},
    {"g4", "standard", 3.75},
    {"m1", "megamem", 14.9334},
    {"m1", "ultramem", 24.025},
    {"m2", "megamem", 14.1539},
    {"m2", "ultramem", 28.3077},
    {"m3", "megamem", 15.25},
    {"m3", "ultramem", 30.5},
    {"a2", "highgpu", 85, 12, "NVIDIA_TESLA_A100"},
    {"a2", "megagpu", 85, 6, "NVIDIA_TESLA_A100"},
    {"a2", "ultragpu", 170, 12, "NVIDIA_A100_80GB"},
    {"a3", "highgpu", 234, 26, "NVIDIA_H100_80GB"},
    {"a3", "megagpu", 234, 26, "NVIDIA_H100_MEGA_80GB"},
    {"a3", "edgegpu", 234, 26, "NVIDIA_H100_80GB"},
    {"a3", "ultragpu", 369, 28, "NVIDIA_H200_141GB"},
    {"a4", "highgpu", 496, 28, "NVIDIA_B200"},
    {NULL, "standard", 4},
    {NULL, "highmem", 8},
    {NULL, "highcpu", 2},
};

static const char *const families[] = {"n1", "n2",  "n2d", "n4",  "e2",  "c2", "c2d",
                                       "c3", "c3d", "c4",  "t2a", "t2d", "g2"};

static const struct {
    const char *name;
    int cpus, gib, tpu_chips;
} odd_types[] = {
    {"e2-micro", 2, 1},
    {"e2-small", 2, 2},
    {"e2-medium", 2, 4},
    {"ct5lp-hightpu-1t", 24, 48, 1},
    {"ct5lp-hightpu-4t", 112, 192, 4},
    {"ct5lp-hightpu-8t", 224, 384, 8},
};

static bool is_family(struct slice word)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (slice_is_word(word, families[i]))
            return true;
    return false;
}

static bool read_count(struct slice digits, int64_t most, int64_t *count)
{
    *count = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9' || *count > most)
            return false;
        *count = *count * 10 + (digits.data[i] - '0');
    }
    return *count >= 1 && *count <= most;
}

/* CPUS-MIB, and perhaps -ext. */
static bool parse_custom(struct slice rest, struct machine_size *size)
{
    int64_t cpus, mib;
    slice_take_suffix(&rest, SLICE("-ext"));
    if (!read_count(slice_take_until(&rest, '-'), MAX_CPUS, &cpus) ||
        !read_count(rest, MAX_CUSTOM_MIB, &mib))
        return false;
    *size = (struct machine_size){cpus * 1000, mib * (int64_t)MIB};
    return true;
}

static bool parse_count(const struct shape *shape, struct slice rest, struct machine_size *size)
{
    int64_t count, cpus_each = MAX(shape->cpus_per_gpu, 1);
    slice_take_suffix(&rest, SLICE("-lssd"));
    if ((shape->cpus_per_gpu && !slice_take_suffix(&rest, SLICE("g"))) ||
        !read_count(rest, MAX_CPUS / cpus_each, &count))
        return false;
    int64_t mib = (int64_t)((double)count * shape->gib_each * 1024);
    *size = (struct machine_size){count * cpus_each * 1000, mib * (int64_t)MIB};
    return true;
}

static const struct shape *find_shape(struct slice family, struct slice name)
{
    for (const struct shape *s = shapes; s < shapes + COUNT_OF(shapes); s++)
        if (slice_is_word(name, s->name) &&
            (s->family ? slice_is_word(family, s->family) : is_family(family)))
            return s;
    return NULL;
}

bool machine_type_parse(const char *name, struct machine_size *size)
{
    struct slice rest = slice_of(name);
    for (size_t i = 0; i < COUNT_OF(odd_types); i++) {
        if (slice_is_word(rest, odd_types[i].name)) {
            *size = (struct machine_size){odd_types[i].cpus * INT64_C(1000),
                                          odd_types[i].gib * (int64_t)GIB};
            return true;
        }
    }
    struct slice family = slice_take_until(&rest, '-');
    if (slice_is_word(family, "custom"))
        return parse_custom(rest, size);
    struct slice shape = slice_take_until(&rest, '-');
    if (slice_is_word(shape, "custom"))
        return is_family(family) && parse_custom(rest, size);
    const struct shape *found = find_shape(family, shape);
    return found && parse_count(found, rest, size);
}

struct accelerators machine_type_accelerators(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(odd_types); i++)
        if (odd_types[i].tpu_chips && slice_is_word(slice_of(name), odd_types[i].name))
            return (struct accelerators){"TPU_V5_LITEPOD", odd_types[i].tpu_chips};
    struct machine_size size;
    if (!machine_type_parse(name, &size))
        return (struct accelerators){0};
    int64_t cpus = size.millicpus / 1000;
    struct slice rest = slice_of(name), family = slice_take_until(&rest, '-');
    if (slice_is_word(family, "g2")) /* one for each 12 CPUs, but one for 16 and for 32 */
        return (struct accelerators){"NVIDIA_L4", cpus % 12 ? 1 : cpus / 12};
    if (slice_is_word(family, "g4"))
        return (struct accelerators){"NVIDIA_RTX_PRO_6000", MAX(cpus / 48, 1)};
    const struct shape *shape = find_shape(family, slice_take_until(&rest, '-'));
    if (!shape || !shape->accelerator)
        return (struct accelerators){0};
    return (struct accelerators){shape->accelerator, cpus / shape->cpus_per_gpu};
}

struct size_text machine_size_format(struct machine_size size)
{
    struct size_text out;
    double gib = (double)size.memory_bytes / (double)GIB;
    snprintf(out.text, sizeof out.text, "%.6g CPU%s and %.*g GiB", (double)size.millicpus / 1000,
             size.millicpus == 1000 ? "" : "s", gib < 1000 ? 3 : 9,
             gib < 999 ? gib : (double)(int64_t)gib);
    return out;
}
