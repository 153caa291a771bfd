/* A ticket or an address that is accepted reads back the same after it is written. */
#include <assert.h>
#include <stdint.h>

#include "platform/executor/remote/ticket.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {(const char *)data, size};
    struct ticket ticket;
    struct err err;
    if (ticket_parse(text, &ticket, &err)) {
        struct ticket_text first = ticket_format(&ticket);
        bool parsed = ticket_parse(slice_of(first.text), &ticket, &err);
        assert(parsed && strcmp(first.text, ticket_format(&ticket).text) == 0);
    }
    struct host_port address = {"head", 1}, again = {""};
    if (host_port_parse(text, &address)) {
        bool parsed = host_port_parse(slice_of(host_port_format(&address).text), &again);
        assert(parsed && again.port == address.port && strcmp(again.host, address.host) == 0);
    }
    return 0;
}
