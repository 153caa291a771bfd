/* proxy.h: the `proxy` section of the configuration: which hosts are answered here, and where
 * tunnels to the others may go. It never changes once read; threads may share it. */
#pragma once
#include "net/authority.h"
#include "net/guard.h"
#include "net/opening.h"

struct proxy;

struct upstream {
    struct endpoint endpoint;
    const char *authorization; /* the value for Proxy-Authorization, or NULL */
};

/* Also reads https_proxy and no_proxy. `section` may be NULL. Borrows the authority. */
MUST_USE struct proxy *proxy_new(const json_t *section, const struct authority *authority,
                                 unsigned own_port, struct err *err);
void proxy_free(struct proxy *proxy); /* accepts NULL */

bool proxy_answers_for(const struct proxy *proxy, const struct endpoint *target);

/* The site's proxy, or NULL if the tunnel goes direct. */
const struct upstream *proxy_upstream(const struct proxy *proxy, const struct endpoint *target);

/* Whether a tunnel may reach `target` at `ip`, which `is_own` if this machine has it. With no `ip`,
 * as when only the site's proxy can look it up, the name alone is judged. Fails with
 * PERMISSION_DENIED. */
MUST_USE bool proxy_permits(const struct proxy *proxy, const struct endpoint *target,
                            const struct in6_addr *ip, bool is_own, struct err *err);
