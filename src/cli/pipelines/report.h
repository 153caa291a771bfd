/* report.h: pipeline runs and schedules, for people. */
#pragma once
#include "base/json.h"

#define REPORT_RUN_FIELDS "name,displayName,state,createTime,startTime,endTime" /* for a list */

void report_runs(const json_t *runs);
void report_run(const json_t *run, const json_t *tasks);
void report_outputs(const json_t *tasks); /* those of the pipeline itself */

void report_schedules(const json_t *schedules);
void report_schedule(const json_t *schedule);
