/* outfit.h: what the remote executor and its doctor both work out from the configuration.
 * It never changes, so any thread may read it. */
#pragma once
#include "platform/executor/remote/booking.h"
#include "platform/executor/remote/remote.h"
#include "platform/executor/remote/settings.h"

struct outfit {
    struct arena arena;
    struct executor_config config;
    const char *folder; /* a real path */
    struct link_key key;
    struct cluster_setup setup;
    struct cluster *cluster;
    json_t *node; /* see node_config_merge */
    struct node_outlook outlook;
};

/* It must not move. Call outfit_fini even if this fails. */
MUST_USE bool outfit_init(struct outfit *o, const struct remote_settings *settings,
                          struct err *err);
void outfit_fini(struct outfit *o);

struct ticket_text outfit_ticket(const struct outfit *o, const char *gang, unsigned port_count);
