/* run_chart.h: one metric of a client's records, against its steps. */
#pragma once
#include "cli/run_client.h"

/* Each must have the metric. It draws them, or prints their points as JSON. */
MUST_USE bool run_chart_print(struct run_client *c, const char *metric, bool as_json,
                              struct err *err);
