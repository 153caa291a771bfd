/* series_client.h: the requests about series of metrics. `series` is an element of a list of them,
 * with its "id", "name", "count", "latest", "lowest" and "highest". */
#pragma once
#include <stdint.h>

#include "cli/remote.h"

/* A new array of those of a job, an experiment run's context or a Tensorboard run. */
MUST_USE json_t *series_client_list(struct remote *r, const char *project, const char *owner,
                                    struct err *err);

/* The element with that name. Fails with NOT_FOUND and the nearest match. */
MUST_USE const json_t *series_client_find(const json_t *list, struct slice name, struct err *err);

/* New points for cli/chart.h. All steps are from INT64_MIN to INT64_MAX. */
MUST_USE json_t *series_client_chart(struct remote *r, const char *project, const json_t *series,
                                     int64_t first_step, int64_t last_step, struct err *err);

#define SERIES_CSV_HEADER "metric,step,time,value\n"

/* Prints each point in those steps, in the order of arrival and with all its digits. */
MUST_USE bool series_client_print_csv(struct remote *r, const char *project, const json_t *series,
                                      int64_t first_step, int64_t last_step, struct err *err);
