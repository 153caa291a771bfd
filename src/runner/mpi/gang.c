#include "runner/mpi/gang.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "runner/words.h"

#define MAX_HOSTS 4096
#define MAX_SLOTS 4096

/* Open MPI's arithmetic on masks overflows at 32, and a subnet as wide as 8 may take loopback in.
 */
#define LONGEST_PREFIX 30
#define SHORTEST_PREFIX 8

static bool parse_whole(struct slice text, unsigned least, unsigned most, unsigned *whole)
{
    double number;
    if (!number_parse(text, &number) || number < least || number > most)
        return false;
    *whole = (unsigned)number;
    return *whole == number;
}

static bool parse_host(struct arena *arena, struct slice text, struct mpi_host *host)
{
    unsigned port;
    host->name = arena_copy(arena, slice_take_until(&text, ' ')).data;
    const char *address = arena_copy(arena, slice_take_until(&text, ' ')).data;
    return *host->name && parse_whole(slice_take_until(&text, ' '), 1, UINT16_MAX, &port) &&
           parse_whole(text, 1, MAX_SLOTS, &host->slots) &&
           tcp_address_parse(&host->address, address, port);
}

bool mpi_gang_parse_hosts(struct arena *arena, struct slice text, struct mpi_gang *gang,
                          struct err *err)
{
    gang->count = 1;
    for (size_t i = 0; i < text.size; i++)
        gang->count += text.data[i] == ',';
    if (gang->count > MAX_HOSTS)
        return err_set(err, ERR_INVALID_ARGUMENT, MPI_HOSTS_VARIABLE " has over %d", MAX_HOSTS);
    gang->hosts = arena_alloc(arena, gang->count * sizeof *gang->hosts);
    for (size_t i = 0; i < gang->count; i++)
        if (!parse_host(arena, slice_take_until(&text, ','), &gang->hosts[i]))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "entry %zu of " MPI_HOSTS_VARIABLE " is not NAME ADDRESS PORT SLOTS",
                           i + 1);
    return true;
}

bool mpi_gang_read(struct arena *arena, struct mpi_gang *gang, struct err *err)
{
    static const char *const needed[] = {MPI_HOSTS_VARIABLE, MPI_SELF_VARIABLE, MPI_LINKS_VARIABLE,
                                         MPI_INTERFACE_VARIABLE, MPI_KEY_VARIABLE};
    const char *values[COUNT_OF(needed)];
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!(values[i] = getenv(needed[i])) || !*values[i])
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "mpirun needs the job's variable %s, which has been unset", needed[i]);
    if (!mpi_gang_parse_hosts(arena, slice_of(values[0]), gang, err))
        return false;
    unsigned self;
    if (!parse_whole(slice_of(values[1]), 0, (unsigned)gang->count - 1, &self))
        return err_set(err, ERR_INVALID_ARGUMENT, MPI_SELF_VARIABLE " is not among the hosts");
    gang->self = self;
    gang->key = siphash_derive((struct siphash_key){0}, slice_of(values[COUNT_OF(needed) - 1]));
    return true;
}

static bool have_one_address(const struct tcp_address *a, const struct tcp_address *b)
{
    return a->any.sa_family == b->any.sa_family &&
           (a->any.sa_family == AF_INET ? a->four.sin_addr.s_addr == b->four.sin_addr.s_addr
                                        : IN6_ARE_ADDR_EQUAL(&a->six.sin6_addr, &b->six.sin6_addr));
}

const char *mpi_gang_hostname(struct arena *arena, const char *hosts, const char *self)
{
    struct mpi_gang gang;
    struct err left_to_the_runner;
    unsigned place;
    if (!hosts || !self ||
        !mpi_gang_parse_hosts(arena, slice_of(hosts), &gang, &left_to_the_runner) ||
        !parse_whole(slice_of(self), 0, (unsigned)gang.count - 1, &place))
        return NULL;
    for (size_t i = 0; i < place; i++)
        if (have_one_address(&gang.hosts[i].address, &gang.hosts[place].address))
            return word_format(arena, "127.1.%u.%u", place / 256, place % 256); /* which resolves */
    return NULL;
}

struct subnet_text mpi_gang_subnet(const struct mpi_gang *gang)
{
    struct subnet_text out = {""};
    uint32_t first = ntohl(gang->hosts->address.four.sin_addr.s_addr), differing = 0;
    for (const struct mpi_host *host = gang->hosts; host < gang->hosts + gang->count; host++) {
        if (host->address.any.sa_family != AF_INET)
            return out;
        differing |= first ^ ntohl(host->address.four.sin_addr.s_addr);
    }
    int prefix = differing ? MIN(__builtin_clz(differing), LONGEST_PREFIX) : LONGEST_PREFIX;
    if (prefix < SHORTEST_PREFIX)
        return out;
    first &= UINT32_MAX << (32 - prefix);
    snprintf(out.text, sizeof out.text, "%u.%u.%u.%u/%d", first >> 24, first >> 16 & 255,
             first >> 8 & 255, first & 255, prefix);
    return out;
}
