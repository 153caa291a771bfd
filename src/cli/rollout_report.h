/* rollout_report.h: rollouts, as the server describes them, shown to people. */
#pragma once
#include "base/json.h"

void rollout_report_one(const json_t *rollout);
void rollout_report_list(const json_t *rollouts);

struct rollout_progress {
    char text[512];
};

struct rollout_progress rollout_report_progress(const json_t *rollout); /* in one line */
