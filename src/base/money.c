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
    char decimals[8];
    int count = snprintf(decimals, sizeof decimals, "%06u", (unsigned)((uint64_t)size % 1000000));
    while (count > 2 && decimals[count - 1] == '0')
        decimals[--count] = '\0';
    struct money_text out;
    snprintf(out.text, sizeof out.text, "%s%.20s.%s%s%.8s", micros < 0 ? "-" : "",
             number_with_commas((uint64_t)(size / MONEY_UNIT)).text, decimals, *currency ? " " : "",
             currency);
    return out;
}

struct money_text money_exact(int64_t micros)
{
    struct money_text out;
    snprintf(out.text, sizeof out.text, "%s%lld.%06lld", micros < 0 ? "-" : "",
             llabs(micros / MONEY_UNIT), llabs(micros % MONEY_UNIT));
    return out;
}
