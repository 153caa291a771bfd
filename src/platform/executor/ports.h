/* ports.h: ports on which a gang's replicas can find each other.
 *
 * They lie below the range that the kernel hands out, as a replica may bind its port minutes after
 * it was chosen, and meanwhile any outgoing connection could have taken one from there. */
#pragma once
#include <stdbool.h>

int ports_pick(int count); /* the first of `count` in a row, at random */
bool ports_are_free(int first, int count);
