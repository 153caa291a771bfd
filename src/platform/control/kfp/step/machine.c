#include "platform/control/kfp/step/machine.h"

#include <ctype.h>
#include <math.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "platform/control/machine_types.h"

#define USUAL_CPUS 4
#define USUAL_BYTES_PER_CPU (4.0 * GIB)
#define MOST_ACCELERATORS 1024

/* The IR has each amount twice: as Kubernetes's text, which may hold a placeholder, and as an older
 * number in `unit`s. */
struct amount_fields {
    const char *text, *number;
    double unit;
};

static bool parse_quantity(struct slice text, double *amount)
{
    static const struct {
        const char *suffix;
        double factor;
    } units[] = {{"", 1},        {"m", 1e-3},    {"k", 1e3},    {"K", 1e3},     {"Ki", 0x1p10},
                 {"M", 1e6},     {"Mi", 0x1p20}, {"G", 1e9},    {"Gi", 0x1p30}, {"T", 1e12},
                 {"Ti", 0x1p40}, {"P", 1e15},    {"Pi", 0x1p50}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct slice digits = text;
        if (slice_take_suffix(&digits, slice_of(units[i].suffix)) && number_parse(digits, amount)) {
            *amount *= units[i].factor;
            return true;
        }
    }
    return false;
}

/* 0 if it is not given. */
static bool read_amount(const struct placeholder_scope *scope, const json_t *object,
                        struct amount_fields fields, double *amount, struct err *err)
{
    const json_t *number = json_object_get(object, fields.number);
    const json_t *given = json_object_get(object, fields.text);
    json_t *text = placeholder_fill_text(scope, json_slice(given ? given : number), err);
    *amount = json_number_value(number) * fields.unit;
    bool ok =
        text && (((!json_string_length(text) || parse_quantity(json_slice(text), amount)) &&
                  *amount >= 0) ||
                 err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not an amount such as 2 or 8Gi",
                         text_shown(json_slice(text)).text));
    json_decref(text);
    return ok || err_wrap(err, "%s", given ? fields.text : fields.number);
}

/* A limit is taken as it is. A request only raises the usual size. */
static bool set_type(const struct placeholder_scope *scope, const json_t *resources, json_t *spec,
                     struct err *err)
{
    enum { CPU_LIMIT, CPU_REQUEST, MEMORY_LIMIT, MEMORY_REQUEST, AMOUNTS };
    static const struct amount_fields fields[AMOUNTS] = {
        {"resourceCpuLimit", "cpuLimit", 1},
        {"resourceCpuRequest", "cpuRequest", 1},
        {"resourceMemoryLimit", "memoryLimit", 1e9},
        {"resourceMemoryRequest", "memoryRequest", 1e9}};
    double asked[AMOUNTS], sum = 0;
    for (size_t i = 0; i < AMOUNTS; i++) {
        if (!read_amount(scope, resources, fields[i], &asked[i], err))
            return false;
        sum += asked[i];
    }
    double cpus =
        ceil(asked[CPU_LIMIT] > 0 ? asked[CPU_LIMIT] : fmax(asked[CPU_REQUEST], USUAL_CPUS));
    double bytes = asked[MEMORY_LIMIT] > 0
                       ? asked[MEMORY_LIMIT]
                       : fmax(asked[MEMORY_REQUEST], cpus * USUAL_BYTES_PER_CPU);
    struct path type = path_format("e2-custom-%.0f-%.0f", cpus, ceil(bytes / MIB));
    json_object_set_new(spec, "machineType",
                        json_string(sum > 0 ? type.text : STEP_USUAL_MACHINE_TYPE));
    return machine_type_parse(type.text, &(struct machine_size){0}) ||
           err_set(err, ERR_INVALID_ARGUMENT, "no machine has %g CPUs and %g GiB", cpus,
                   bytes / GIB);
}

/* GKE spells a kind nvidia-tesla-t4, and Kubernetes says nvidia.com/gpu for any. */
static void set_kind(json_t *spec, struct slice kind)
{
    struct shown name = text_shown(kind);
    for (char *c = name.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    if (kind.size && !slice_is_word(kind, "nvidia.com/gpu"))
        json_object_set_new(spec, "acceleratorType", json_string(name.text));
}

static bool set_accelerators(const struct placeholder_scope *scope, const json_t *accelerator,
                             json_t *spec, struct err *err)
{
    double count;
    if (!read_amount(scope, accelerator, (struct amount_fields){"resourceCount", "count", 1},
                     &count, err))
        return false;
    if (count != floor(count) || count > MOST_ACCELERATORS)
        return err_set(err, ERR_INVALID_ARGUMENT, "%g is not a count of accelerators", count);
    const json_t *given = json_object_get(accelerator, "resourceType");
    json_t *kind = placeholder_fill_text(
        scope, json_slice(given ? given : json_object_get(accelerator, "type")), err);
    if (!kind)
        return false;
    if (count > 0 && !slice_is_word(json_slice(kind), "ACCELERATOR_TYPE_UNSPECIFIED")) {
        set_kind(spec, json_slice(kind));
        json_object_set_new(spec, "acceleratorCount", json_integer((json_int_t)count));
    }
    json_decref(kind);
    return true;
}

json_t *step_machine_new(const struct placeholder_scope *scope, const json_t *resources,
                         struct err *err)
{
    json_t *spec = json_object();
    if (set_type(scope, resources, spec, err) &&
        set_accelerators(scope, json_object_get(resources, "accelerator"), spec, err))
        return spec;
    err_prefix(err, "resources");
    json_decref(spec);
    return NULL;
}
