#include "platform/control/machine_spec.h"

#include <ctype.h>

#include "base/number.h"
#include "base/text.h"

#define ANY_GPU "a GPU"

/* The site's first kind, for a spec that gives a count alone. */
static const char *usual_accelerator(const struct policy *p)
{
    return p->accelerator_kinds ? p->accelerators[0].name : NULL;
}

static int64_t count_on_site(const struct policy *p, const char *name)
{
    enum dimension kind = name ? policy_dimension(p, name) : DIM_COUNT;
    return kind == DIM_COUNT ? 0 : p->accelerators[kind - DIM_ACCELERATORS].count;
}

static bool names_accelerators(const json_t *spec)
{
    return json_object_get(spec, "acceleratorType") || json_object_get(spec, "acceleratorCount");
}

/* What the spec leaves out comes from its machine type. */
static struct accelerators accelerators_asked(const struct policy *p, const json_t *spec)
{
    struct accelerators asked = policy_find_accelerators(p, json_get_string(spec, "machineType"));
    if (!names_accelerators(spec))
        return asked;
    const char *name = json_string_value(json_object_get(spec, "acceleratorType"));
    int64_t count = json_integer_value(json_object_get(spec, "acceleratorCount"));
    name = name ? name : asked.name ? asked.name : usual_accelerator(p);
    return (struct accelerators){name ? name : ANY_GPU, count ? count : MAX(asked.count, 1)};
}

/* Where there are no GPUs at all, those that a type only implies are scaled down to none. */
static bool must_do_without(const struct policy *p, const json_t *spec, struct accelerators asked)
{
    return asked.count > count_on_site(p, asked.name) &&
           (p->ignore_accelerators ||
            (p->scale_down && !names_accelerators(spec) && !usual_accelerator(p)));
}

struct machine machine_of(const struct policy *p, const json_t *spec, const char *usual_type)
{
    const char *type = json_get_string(spec, "machineType");
    struct machine m = {*type ? type : usual_type};
    m.is_known = policy_find_size(p, m.type, &m.size);
    struct accelerators asked = accelerators_asked(p, spec);
    if (must_do_without(p, spec, asked))
        m.ignored = asked.name;
    else
        m.accelerators = asked;
    return m;
}

static bool refuse_absent(const struct policy *p, const json_t *spec, const char *name,
                          struct err *err)
{
    err_format(err, ERR_UNIMPLEMENTED, "machineSpec.%s asks for %s, and this server has",
               names_accelerators(spec) ? "acceleratorType" : "machineType", name);
    for (size_t i = 0; i < p->accelerator_kinds; i++)
        err_append(err, " %s %d %s", i ? "and" : "only", (int)p->accelerators[i].count,
                   p->accelerators[i].name);
    err_append(err,
               "%s; `trainyard doctor` lists its GPUs, and `jobs.ignore_accelerators` in "
               "config.yaml runs such work on the CPU",
               usual_accelerator(p) ? "" : " no accelerators");
    return false;
}

/* Like 2x4. */
static double count_chips(const char *topology)
{
    double chips = 1, side;
    for (struct slice rest = slice_of(topology); rest.size;)
        chips *= number_parse(slice_take_until(&rest, 'x'), &side) ? side : 0;
    return chips;
}

/* Code for TPUs does not run without them, so they are never ignored. */
static bool check_tpus(const struct policy *p, const json_t *spec, const struct machine *m,
                       struct err *err)
{
    struct accelerators asked = accelerators_asked(p, spec);
    bool is_tpu = accelerator_is_tpu(asked.name);
    if ((is_tpu || strcmp(m->type, "cloud-tpu") == 0) &&
        !(is_tpu && m->accelerators.count && count_on_site(p, asked.name)))
        return err_set(err, ERR_UNIMPLEMENTED,
                       "machineSpec asks for a TPU, and there are none such");
    const char *topology = json_get_string(spec, "tpuTopology");
    return !*topology || (is_tpu && count_chips(topology) == (double)asked.count) ||
           err_set(
               err, ERR_UNIMPLEMENTED,
               "machineSpec.tpuTopology must be that of one machine's TPUs; for a larger slice, "
               "leave it out and ask for a replica for each host");
}

bool machine_check(const struct policy *p, const json_t *spec, struct err *err)
{
    struct machine m = machine_of(p, spec, DEFAULT_MACHINE_TYPE);
    struct accelerators asked = m.accelerators;
    if (!check_tpus(p, spec, &m, err))
        return false;
    if (!m.is_known && !p->scale_down)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "machineSpec.machineType \"%s\" is unknown; `jobs.machine_types` in "
                       "config.yaml can define it",
                       text_shown(slice_of(m.type)).text);
    if (asked.count < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "machineSpec.acceleratorCount is negative");
    if (!asked.count)
        return true;
    int64_t count = count_on_site(p, asked.name);
    if (count == 0)
        return refuse_absent(p, spec, asked.name, err);
    if (json_object_get(spec, "gpuPartitionSize"))
        return err_set(err, ERR_UNIMPLEMENTED,
                       "machineSpec.gpuPartitionSize is not supported: GPUs are handed out whole");
    return asked.count <= count ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "machineSpec can never fit: it asks for %lld %s, and this server has %d",
                   (long long)asked.count, asked.name, (int)count);
}

void machine_equip(const struct machine *m, struct replica_plan *replica)
{
    replica_plan_resize(replica, m->size);
    replica->machine_type = m->type;
    replica->accelerator = m->accelerators.name;
    replica->accelerator_count = (unsigned)m->accelerators.count;
}

void machine_remark(const struct machine *m, const char *who, struct roster *roster)
{
    if (!m->is_known)
        roster_remark(roster, SEVERITY_WARNING,
                      "The machine type \"%s\" of %s is unknown, so it counts as %s. "
                      "`jobs.machine_types` in config.yaml can define it.",
                      text_shown(slice_of(m->type)).text, who, machine_size_format(m->size).text);
    if (m->ignored)
        roster_remark(roster, SEVERITY_WARNING,
                      "%c%s asks for %s. The accelerator is ignored, and it runs on the CPU.",
                      toupper(*who), who + 1, m->ignored);
}
