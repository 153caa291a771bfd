/* machine_spec.h: what Vertex's MachineSpec, in canonical form, means on this site. */
#pragma once
#include "platform/control/policy.h"
#include "platform/control/roster.h"

#define NO_PARTITIONS "it is refused, unless the accelerator is ignored: GPUs are handed out whole"

/* What one replica asks for. It points into the spec and the policy. */
struct machine {
    const char *type;
    bool is_known; /* if not, it has the size of DEFAULT_MACHINE_TYPE */
    struct machine_size size;
    struct accelerators accelerators; /* that it gets */
    const char *ignored;              /* the accelerator that it has to do without; or NULL */
};

/* `spec` may be NULL. `usual_type` stands in where it names none. */
struct machine machine_of(const struct policy *policy, const json_t *spec, const char *usual_type);

/* Refuses a spec that the site cannot give, even to one replica. */
MUST_USE bool machine_check(const struct policy *policy, const json_t *spec, struct err *err);

void machine_equip(const struct machine *machine, struct replica_plan *replica);
/* Says how it differs from what was asked. `who` asked: "pool 1" or "the job". */
void machine_remark(const struct machine *machine, const char *who, struct roster *roster);
