/* sinfo.h: Slurm's nodes and partitions, as one call of sinfo gave them. */
#pragma once
#include "platform/executor/slurm/config.h"
#include "platform/executor/slurm/replies.h"
#include "runner/words.h"

/* A zeroed one is empty, and out of date. */
struct sinfo {
    struct arena arena;
    struct node_line *nodes;
    size_t count;
    double good_until; /* by clock_seconds */
};

void sinfo_fini(struct sinfo *inventory);
void sinfo_parse(struct sinfo *inventory, struct slice text); /* copies the text */
/* A failure leaves it as it was. */
MUST_USE bool sinfo_ask(struct sinfo *inventory, const struct slurm_config *config,
                        struct err *err);

/* Whether the line is of a partition that the rule submits to. */
bool sinfo_serves(const struct node_line *node, const struct machine_rule *rule);
/* How many of the rule's GPUs it has. */
unsigned sinfo_gpus(const struct node_line *node, const struct machine_rule *rule);

/* A new array of the nodes that some rule reaches. */
struct node_shape *sinfo_shapes(const struct sinfo *inventory, const struct slurm_config *config,
                                size_t *count);

/* How many such posts the rule's nodes could hold at once, but for those that are named. */
size_t sinfo_room_for(const struct sinfo *inventory, const struct machine_rule *rule,
                      const struct post *post, const struct words *but);

/* The time limit that a job gets under the rule, which may be infinite. */
double sinfo_limit_seconds(const struct sinfo *inventory, const struct machine_rule *rule);
bool sinfo_counts_memory(const struct sinfo *inventory, const struct machine_rule *rule);
/* Slurm's name for a host, if the rule reaches it; else it is empty. */
struct slice sinfo_node_named(const struct sinfo *inventory, const struct machine_rule *rule,
                              struct slice host);
