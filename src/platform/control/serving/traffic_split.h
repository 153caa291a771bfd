/* traffic_split.h: arithmetic on splits, which are JSON objects of deployed models' ids and
 * percentages. One that is NULL or empty sends traffic nowhere. */
#pragma once
#include "base/json.h"

#define SPLIT_NEW_MODEL "0" /* stands for the model that is being deployed */

unsigned split_percent(const json_t *split, const char *id);
bool split_is_same(const json_t *a, const json_t *b); /* a share of 0 is as good as none */

/* That each share is from 0 to 100, and that they add up to 100 unless there are none. */
MUST_USE bool split_check(const json_t *split, struct err *err);

/* A new split that is as near to `wished` as can be with only the ids in the array `serving`. The
 * share of any other stays with those that have the traffic in `current`, so a small canary stays
 * small whatever has become of its neighbours. */
json_t *split_settle(const json_t *wished, const json_t *current, const json_t *serving);

struct split_text {
    char text[1024];
};

struct split_text split_format(const json_t *split); /* 90% to 123, 10% to 456 */
