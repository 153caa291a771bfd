/* tuning_report.h: tuning jobs as a person reads them, on standard output. */
#pragma once
#include "base/file.h"
#include "base/json.h"

/* New arrays of its trials. The first has all, the best first by the first metric, and last those
 * with no result. The second has the best, or those on the Pareto front. */
json_t *tuning_ranked_trials(const json_t *job);
json_t *tuning_best_trials(const json_t *job);

struct path tuning_model_uri(const json_t *job, const json_t *trial); /* "" if it has no folder */

void tuning_report_list(const json_t *jobs);
void tuning_report_facts(const json_t *job);
void tuning_report_trials(const json_t *job, size_t most);
void tuning_report_best(const json_t *job, const json_t *best_trials);
