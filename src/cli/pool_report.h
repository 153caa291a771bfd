/* pool_report.h: pools, as people read them. `details` is what our own route says of one. */
#pragma once
#include "base/json.h"

void pool_report_list(const json_t *pools);
void pool_report_one(const json_t *pool, const json_t *details);

/* Fails if something that the pool's options name could not be made warm. */
MUST_USE bool pool_report_check_warm(const json_t *details, struct err *err);
