#include "base/money.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"

#define CENT (MONEY_UNIT / 100)

bool money_of_number(double units, int64_t *micros)
{
    if (!(units >= 0 && units <= MONEY_MOST))
        return false;
    *micros = llround(units * (double)MONEY_UNIT);
    return true;
}

struct money_text money_format(int64_t micros, const char *currency)
{
    long long size = llabs(micros);
    if (size >= MONEY_UNIT)
        size = (size + CENT / 2) / CENT * CENT;
    long long fraction = size % MONEY_UNIT;
    int decimals = 6;
    for (; decimals > 2 && fraction % 10 == 0; decimals--)
        fraction /= 10;
    struct money_text out;
    snprintf(out.text, sizeof out.text, "%s%.20s.%0*lld%s%.8s", micros < 0 ? "-" : "",
             number_with_commas((uint64_t)(size / MONEY_UNIT)).text, decimals, fraction,
             *currency ? " " : "", currency);
    return out;
}

struct money_text money_exact(int64_t micros)
{
    struct money_text out;
    snprintf(out.text, sizeof out.text, "%s%lld.%06lld", micros < 0 ? "-" : "",
             llabs(micros / MONEY_UNIT), llabs(micros % MONEY_UNIT));
    return out;
}
