/* money.h: sums of money, as whole millionths of a currency. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define MONEY_UNIT INT64_C(1000000)
#define MONEY_MOST 1e12 /* units */

bool money_of_number(double units, int64_t *micros); /* false unless from 0 to MONEY_MOST */

struct money_text {
    char text[48];
};

/* For people: "1,234.50 USD". A sum under 1 keeps every decimal that is not 0. */
struct money_text money_format(int64_t micros, const char *currency);
struct money_text money_exact(int64_t micros); /* 1234.500000 */
