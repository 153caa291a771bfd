/* cache.h: `trainyard cache`, and the cache through which commands read data from buckets. */
#pragma once
#include "cli/command.h"
#include "storage/cache/shelf.h"

extern const struct command cache_command;

/* For a mirror: where the variables say, or else among the user's caches. NULL if there is to be
 * none, or, with a warning, if there can be none. */
struct shelf *cache_open_for(const struct store *store, const char *uri, struct path *scope);
