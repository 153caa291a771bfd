/* json_oracle.h: holds the pull scanner to jansson, for a property test and a fuzzer alike. */
#pragma once
#include "base/slice.h"

/* NULL if the scanner and jansson agree on whether `text` is JSON and on its value, and if skipping
 * it agrees with reading it. Otherwise, what differs. */
const char *json_oracle_disagreement(struct slice text);
