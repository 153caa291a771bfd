/* ledger.h: the account of a run: where its seconds and bytes went. Arithmetic only.
 *
 * The phases are wall time on the training thread, so they never overlap. A ledger rides in each
 * checkpoint, and so covers every attempt of a resumed run, up to the checkpoint it resumed from.
 */
#pragma once
#include "base/json.h"

enum phase {
    PHASE_READING,    /* parsing the source and writing shards */
    PHASE_INPUT_WAIT, /* from asking for a batch until it is there */
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMISER,
    PHASE_BOOSTING, /* inside XGBoost */
    PHASE_VALIDATION,
    PHASE_CHECKPOINTS, /* only what held training up; also saving the model */
    PHASE_COUNT,
};

enum counter {
    COUNTER_ATTEMPTS,
    COUNTER_STEPS,
    COUNTER_SAMPLES,
    COUNTER_FLOPS, /* of the products in the forward and backward passes */
    COUNTER_CHECKPOINTS,
    COUNTER_SOURCE_BYTES,
    COUNTER_PREPARED_BYTES,
    COUNTER_LOADED_BYTES,
    COUNTER_CHECKPOINT_BYTES,
    COUNTER_COUNT,
};

struct ledger {
    double seconds[PHASE_COUNT];
    double wall_seconds;
    double counts[COUNTER_COUNT]; /* doubles, because FLOPs outgrow 64 bits */
    uint64_t peak_memory_bytes;
};

const char *phase_name(enum phase phase);

struct ledger ledger_sum(const struct ledger *a, const struct ledger *b);

/* The time in training steps, which is what a rate of samples is measured over. */
double ledger_step_seconds(const struct ledger *ledger);

json_t *ledger_to_json(const struct ledger *ledger);
struct ledger ledger_from_json(const json_t *json);
