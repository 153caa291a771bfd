/* instant.h: times as tables hold them, in the spellings that have only one reading.
 *
 * Those are a date with the year first (2024-03-01 or 2024/3/1), perhaps with a time of day and an
 * offset, and a plain number, which counts as seconds since 1970. Without an offset it is UTC. */
#pragma once
#include "base/slice.h"

bool instant_parse(struct slice text, double *seconds);
