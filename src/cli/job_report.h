/* job_report.h: jobs as a person reads them, on standard output. */
#pragma once
#include "base/json.h"

void job_report_list(const json_t *jobs, const json_t *stalled); /* an object, by id */
void job_report_one(const json_t *job, const json_t *details);
