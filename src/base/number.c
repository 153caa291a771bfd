#include "base/number.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/macros.h"

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
#define EXACT_POWER_MAX 22

static bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

/* Appends the digits at `p` to `*mantissa`, eight at a time where it can. */
static ALWAYS_INLINE const char *scan_digits(const char *p, const char *end, uint64_t *mantissa)
{
    uint64_t m = *mantissa;
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    for (; end - p >= 8; p += 8) {
        uint64_t lanes;
        memcpy(&lanes, p, 8);
        lanes ^= 0x3030303030303030U;
        if (((lanes + 0x7676767676767676U) | lanes) & 0x8080808080808080U)
            break;
        lanes = (lanes * 10 + (lanes >> 8)) & 0x00ff00ff00ff00ffU;
        lanes = (lanes * 100 + (lanes >> 16)) & 0x0000ffff0000ffffU;
        m = m * 100000000 + (uint32_t)(lanes * 10000 + (lanes >> 32));
    }
#endif
    for (; p < end && is_digit(*p); p++)
        m = m * 10 + (uint64_t)(*p - '0');
    *mantissa = m;
    return p;
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(1023 + exponent) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* mantissa / 10^places for a mantissa too long for a double, as Python's 17 digits often are.
 * It divides by 5^places in integers, to 62 bits or more, and keeps a sticky bit for the
 * remainder, so the conversion to double is the only rounding. */
static double divide_exactly(uint64_t mantissa, int places)
{
    uint64_t divisor = (uint64_t)(int64_t)(powers_of_ten[places] * power_of_two(-places));
    int shift = 62 + __builtin_clzll(mantissa) - __builtin_clzll(divisor);
    __uint128_t dividend = (__uint128_t)mantissa << shift;
    uint64_t quotient = (uint64_t)(dividend / divisor);
    quotient |= (uint64_t)dividend != quotient * divisor;
    return (double)(int64_t)quotient * power_of_two(-shift - places);
}

/* Hands strtod the digits without their point, which no locale can misread. Past 768 digits only
 * whether any is non-zero can change the rounding. */
static double convert_slowly(struct slice digits, int64_t exponent)
{
    char text[832];
    size_t size = 0;
    bool more = false;
    for (size_t i = 0; i < digits.size; i++) {
        char c = digits.data[i];
        if (c == '.' || (c == '0' && size == 0))
            continue;
        if (size < 800) {
            text[size++] = c;
        } else {
            more |= c != '0';
            exponent++;
        }
    }
    snprintf(text + size, sizeof text - size, "%de%" PRId64, more, exponent - 1);
    return strtod(text, NULL);
}

static const char *scan_exponent(const char *p, const char *end, int64_t *exponent)
{
    const char *q = p + 1;
    bool negative = q < end && *q == '-';
    q += q < end && (*q == '-' || *q == '+');
    if (q == end || !is_digit(*q))
        return p;
    int64_t value = 0;
    for (; q < end && is_digit(*q); q++)
        value = MIN(value * 10 + (*q - '0'), INT32_MAX);
    *exponent += negative ? -value : value;
    return q;
}

static size_t count_significant(struct slice digits)
{
    size_t count = 0;
    for (size_t i = 0; i < digits.size; i++)
        count += digits.data[i] != '.' && (count > 0 || digits.data[i] != '0');
    return count;
}

const char *number_scan(const char *p, const char *end, double *value)
{
    bool negative = p < end && *p == '-';
    const char *first = p + negative;
    uint64_t mantissa = 0;
    int64_t exponent = 0;

    for (p = first; p < end && is_digit(*p); p++)
        mantissa = mantissa * 10 + (uint64_t)(*p - '0');
    size_t count = (size_t)(p - first);
    if (p < end && *p == '.') {
        const char *fraction = p + 1;
        p = scan_digits(fraction, end, &mantissa);
        exponent = fraction - p;
        count += (size_t)(p - fraction);
    }
    if (count == 0)
        return NULL;
    struct slice digits = slice_between(first, p);
    if (p < end && (*p | 0x20) == 'e')
        p = scan_exponent(p, end, &exponent);

    double magnitude;
    bool fits = (count <= 19 || count_significant(digits) <= 19) && exponent >= -EXACT_POWER_MAX &&
                exponent <= EXACT_POWER_MAX;
    if (fits && mantissa <= (1ULL << 53)) /* both operands are exact (Clinger, 1990) */
        magnitude = exponent < 0 ? (double)(int64_t)mantissa / powers_of_ten[-exponent]
                                 : (double)(int64_t)mantissa * powers_of_ten[exponent];
    else if (fits && exponent < 0)
        magnitude = divide_exactly(mantissa, (int)-exponent);
    else
        magnitude = convert_slowly(digits, exponent);

    static const double signs[] = {1, -1}; /* a branch on the sign would often be mispredicted */
    *value = magnitude * signs[negative];
    return p;
}

bool number_parse(struct slice text, double *value)
{
    const char *end = text.data + text.size;
    return text.size && number_scan(text.data, end, value) == end && isfinite(*value);
}

/* value * 10^shift, with bits to spare for rounding to 15 digits. */
static long double shift_decimal(long double value, int shift)
{
    int places = abs(shift);
    long double power = places <= EXACT_POWER_MAX ? powers_of_ten[places] : powl(10, places);
    return shift < 0 ? value / power : value * power;
}

/* Writes the leading `count` digits of a positive value, and returns the power of ten of the
 * first. */
static int leading_digits(double value, int count, char *digits)
{
    int exponent = (int)floor(log10(value));
    long double scaled = shift_decimal(value, count - 1 - exponent);
    if (scaled < powers_of_ten[count - 1]) { /* just under a power of ten, log10 rounds up */
        exponent--;
        scaled = shift_decimal(value, count - 1 - exponent);
    }
    long long whole = llrintl(scaled);
    if (exponent == DBL_MAX_10_EXP && shift_decimal(whole, exponent + 1 - count) > DBL_MAX)
        whole--; /* or it would be read back as infinity */
    if ((double)whole >= powers_of_ten[count]) {
        whole /= 10;
        exponent++;
    }
    for (int i = count - 1; i >= 0; i--, whole /= 10)
        digits[i] = (char)('0' + whole % 10);
    return exponent;
}

struct number_text number_format(double value, int digits)
{
    assert(digits >= 1 && digits <= 15);
    if (value == 0)
        return (struct number_text){"0", 1};
    if (isnan(value))
        return (struct number_text){"nan", 3};
    if (isinf(value))
        return value > 0 ? (struct number_text){"inf", 3} : (struct number_text){"-inf", 4};

    char figures[16] = {0};
    int exponent = leading_digits(fabs(value), digits, figures);
    while (digits > 1 && figures[digits - 1] == '0')
        digits--;

    struct number_text out = {0};
    char *p = out.text;
    if (value < 0)
        *p++ = '-';
    bool scientific = exponent < -5 || exponent >= 15;
    int units = scientific ? 0 : exponent; /* the index of the figure before the point */
    for (int i = MIN(units, 0); i < digits || i <= units; i++) {
        if (i == units + 1)
            *p++ = '.';
        *p++ = (char)(i >= 0 && i < digits ? figures[i] : '0');
    }
    if (scientific)
        p += snprintf(p, 8, "e%d", exponent);
    *p = '\0';
    out.size = (size_t)(p - out.text);
    return out;
}

struct number_text number_with_commas(uint64_t count)
{
    char plain[24];
    int length = snprintf(plain, sizeof plain, "%" PRIu64, count);
    struct number_text out = {0};
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            out.text[out.size++] = ',';
        out.text[out.size++] = plain[i];
    }
    return out;
}

struct number_text number_of_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    struct number_text out;
    out.size = (size_t)snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}
