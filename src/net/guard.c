#include "net/guard.h"

#include <arpa/inet.h>

#include "base/macros.h"
#include "base/number.h"

#define MAPPED_BITS 96U
// clang-format off
#define V4(a, b, c, d, bits) {{.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, MAPPED_BITS + (bits)}
#define V6(bits, ...) {{.s6_addr = {__VA_ARGS__}}, bits}
// clang-format on

static const char loopback[] = "a loopback address", private_use[] = "a private address",
                  link_local[] = "a link-local address", multicast[] = "a multicast address",
                  metadata[] = "a cloud's metadata address", reserved[] = "a reserved address";

/* The first that holds an address decides. After the special-purpose registries of RFC 6890. */
static const struct {
    struct ip_range range;
    const char *kind;
} classes[] = {
    {V4(169, 254, 169, 254, 32), metadata},
    {V4(168, 63, 129, 16, 32), metadata}, /* Azure's, which looks public */
    {V4(127, 0, 0, 0, 8), loopback},
    {V4(0, 0, 0, 0, 8), reserved}, /* connecting to 0.0.0.0 reaches loopback */
    {V4(10, 0, 0, 0, 8), private_use},
    {V4(100, 64, 0, 0, 10), private_use},
    {V4(172, 16, 0, 0, 12), private_use},
    {V4(192, 168, 0, 0, 16), private_use},
    {V4(169, 254, 0, 0, 16), link_local},
    {V4(192, 0, 0, 0, 24), reserved},
    {V4(192, 0, 2, 0, 24), reserved},
    {V4(192, 88, 99, 0, 24), reserved},
    {V4(198, 18, 0, 0, 15), reserved},
    {V4(198, 51, 100, 0, 24), reserved},
    {V4(203, 0, 113, 0, 24), reserved},
    {V4(224, 0, 0, 0, 4), multicast},
    {V4(240, 0, 0, 0, 4), reserved},
    {V4(0, 0, 0, 0, 0), NULL},

    {V6(128, [15] = 1), loopback},
    {V6(7, 0xfc), private_use},
    {V6(10, 0xfe, 0x80), link_local},
    {V6(8, 0xff), multicast},
    {V6(23, 0x20, 0x01), reserved}, /* Teredo among them */
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), reserved},
    {V6(20, 0x3f, 0xff), reserved},
    {V6(3, 0x20), NULL},
};

static const struct ip_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b), six_to_four = V6(16, 0x20, 2);

static struct in6_addr mapped(const void *four_bytes)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(&ip.s6_addr[12], four_bytes, 4);
    return ip;
}

bool ip_of_socket(const struct sockaddr *address, struct in6_addr *out)
{
    const void *raw = address;
    if (address->sa_family == AF_INET)
        *out = mapped(&((const struct sockaddr_in *)raw)->sin_addr);
    else if (address->sa_family == AF_INET6)
        *out = ((const struct sockaddr_in6 *)raw)->sin6_addr;
    return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

bool ip_parse(struct slice text, struct in6_addr *out)
{
    if (slice_take_prefix(&text, SLICE("[")) && !slice_take_suffix(&text, SLICE("]")))
        return false;
    char plain[INET6_ADDRSTRLEN] = "";
    if (text.size == 0 || text.size >= sizeof plain || memchr(text.data, '\0', text.size))
        return false;
    memcpy(plain, text.data, text.size);
    struct in_addr four;
    if (inet_pton(AF_INET, plain, &four) != 1)
        return inet_pton(AF_INET6, plain, out) == 1;
    *out = mapped(&four);
    return true;
}

bool ip_range_parse(struct slice text, struct ip_range *out)
{
    struct slice bits_text = text, address = slice_take_until(&bits_text, '/');
    if (!ip_parse(address, &out->first))
        return false;
    out->prefix_bits = 128;
    if (address.size == text.size)
        return true;
    unsigned skipped = memchr(address.data, ':', address.size) ? 0 : MAPPED_BITS;
    double bits;
    if (!number_parse(bits_text, &bits) || bits < 0 || bits > 128 - skipped || bits != (int)bits)
        return false;
    out->prefix_bits = skipped + (unsigned)bits;
    return true;
}

bool ip_range_holds(const struct ip_range *range, const struct in6_addr *ip)
{
    unsigned whole = range->prefix_bits / 8, spare = range->prefix_bits % 8;
    return memcmp(ip->s6_addr, range->first.s6_addr, whole) == 0 &&
           (spare == 0 || (ip->s6_addr[whole] ^ range->first.s6_addr[whole]) >> (8 - spare) == 0);
}

struct in6_addr ip_unwrap(const struct in6_addr *ip)
{
    if (ip_range_holds(&nat64, ip))
        return mapped(&ip->s6_addr[12]);
    return ip_range_holds(&six_to_four, ip) ? mapped(&ip->s6_addr[2]) : *ip;
}

const char *guard_classify(const struct in6_addr *ip)
{
    struct in6_addr reached = ip_unwrap(ip);
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (ip_range_holds(&classes[i].range, &reached))
            return classes[i].kind;
    return reserved;
}
