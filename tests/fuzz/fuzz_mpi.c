/* The input is both a list of MPI's hosts and what a stranger sends, which is never taken. */
#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runner/mpi/channel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct mpi_gang gang = {0};
    struct err err;
    if (mpi_gang_parse_hosts(&arena, (struct slice){(const char *)data, size}, &gang, &err))
        assert(gang.count && strlen(mpi_gang_subnet(&gang).text) <= strlen("255.255.255.252/30"));

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0) {
        send(ends[1], data, size, MSG_DONTWAIT);
        struct channel c;
        enum message_kind kind;
        struct slice body;
        bool is_taken = channel_answer(&c, &gang, ends[0], 0, &err) &&
                        channel_receive(&c, &arena, 0, &kind, &body, &err);
        assert(!is_taken);
        channel_close(&c);
        close(ends[1]);
    }
    arena_fini(&arena);
    return 0;
}
