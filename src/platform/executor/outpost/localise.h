/* localise.h: makes a plan from the server true of this node. */
#pragma once
#include "base/json.h"

/* Changes the commands, arguments and variables of the "replicas", and the shared "files": it fills
 * in late marks, puts `shared` for the server's folder and `door` for its HOST:PORT, and keeps the
 * peers' addresses from the proxy. */
void localise_orders(json_t *orders, const char *shared, const char *door);
