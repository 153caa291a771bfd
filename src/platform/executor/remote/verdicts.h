/* verdicts.h: what follows for a gang from the cluster's word, and from its outposts' silence.
 *
 * An outpost that is heard is believed before the cluster, so a gang outlives a manager that has
 * forgotten it. Call these with the gangs' lock held. */
#pragma once
#include "platform/executor/remote/gangs.h"
#include "platform/executor/remote/settings.h"

void verdicts_take_sighting(struct remote_gangs *gangs, struct remote_gang *g,
                            const struct sighting *sighting);

/* Silence counts only from `answering_since`, as a cluster that is cut off from us runs on. */
void verdicts_judge_silence(struct remote_gangs *gangs, struct remote_gang *g,
                            const struct executor_config *config, double answering_since);

json_t *
verdicts_silent_nodes(struct remote_gangs *gangs); /* a new array of those lately given up */
