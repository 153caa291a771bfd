/* sruns.h: a gang as one allocation, or as steps in its pool's. The calls are cluster.h's. */
#pragma once
#include "platform/executor/slurm/slurm.h"

void sruns_load(struct slurm *s);

MUST_USE bool sruns_place(struct slurm *s, const struct cluster_order *order, struct err *err);
MUST_USE bool sruns_look(struct slurm *s, struct sighting *sightings, size_t count,
                         struct err *err);
MUST_USE bool sruns_end(struct slurm *s, const char *id, const char *folder, struct err *err);

/* The CPUs of that held allocation that steps have, or wait for. */
uint64_t sruns_cpus_in(const struct slurm *s, const char *holder);
