/* webhook.h: a signed POST to a URL that a user chose.
 *
 * It goes only where a tunnel may (net/destination.h), to the very addresses that the guard passed,
 * and follows no redirect. No message shows more of the URL than its host.
 *
 * Threads: any but the loops, as it waits for the network. */
#pragma once
#include <stdatomic.h>

#include "base/entropy.h"
#include "net/proxy.h"

#define WEBHOOK_MAX_BYTES 2047

struct webhook {
    char url[WEBHOOK_MAX_BYTES + 1];
    struct entropy_text secret; /* that signs what it is sent */
};

/* Fails with INVALID_ARGUMENT. */
MUST_USE bool webhook_parse(const char *url, struct endpoint *target, struct err *err);
/* That, and the guard's verdict if the host is an address. It looks up no name. */
MUST_USE bool webhook_check(const struct proxy *proxy, const char *url, struct err *err);

/* Succeeds on an answer of 2xx. */
MUST_USE bool webhook_post(const struct proxy *proxy, const struct webhook *hook, struct slice body,
                           const atomic_bool *is_stopping, struct err *err);
