/* A connection's first bytes: the verdict must not depend on how they were cut into packets. */
#include <assert.h>
#include <stdint.h>
#include <stdio.h>

#include "net/guard.h"
#include "net/opening.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The target goes into messages and into our own CONNECT, so it must be plain, and read back. */
static void check_target(const struct endpoint *target)
{
    assert(strspn(target->host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") ==
           strlen(target->host));
    char text[sizeof target->host + 16];
    snprintf(text, sizeof text, "%s:%u", target->host, target->port);
    struct endpoint again;
    bool parsed = endpoint_parse(slice_of(text), 0, &again);
    assert(parsed && again.port == target->port && strcmp(again.host, target->host) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    struct ip_range range;
    if (ip_range_parse(bytes, &range))
        assert(ip_range_holds(&range, &range.first));

    struct opening whole, part;
    struct err err;
    bool ok = opening_parse(bytes, &whole, &err);
    for (size_t cut = 0; cut < size; cut += 1 + cut / 8) {
        if (opening_parse((struct slice){bytes.data, cut}, &part, &err))
            assert(part.kind == OPENING_INCOMPLETE ||
                   (ok && part.kind == whole.kind && part.size_bytes == whole.size_bytes));
        else
            assert(!ok);
    }
    assert(!ok || whole.kind != OPENING_INCOMPLETE || size < OPENING_MAX_BYTES);
    if (ok && whole.kind == OPENING_CONNECT) {
        assert(whole.size_bytes <= size && bytes.data[whole.size_bytes - 1] == '\n');
        check_target(&whole.target);
        struct buf password = BUF_WITH_LIMIT(OPENING_MAX_BYTES);
        if (opening_password(whole.authorization, &password))
            assert(password.size > 0 && password.size < whole.authorization.size);
        buf_fini(&password);
    }
    return 0;
}
