/* pip_settings.h: where pip finds packages, in builds and in jobs.
 *
 * The server's pip.conf files, its PIP_* variables and the `python` section of the configuration
 * are merged, in rising order, into variables. Only settings about fetching packages are taken. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

struct python_config {
    const char *interpreter, *index_url;
    json_t *find_links;
    bool no_index;
};

struct pip_settings {
    struct words variables;
    struct words identity; /* those of the variables that can change what gets installed */
    struct words proxies;  /* the server's own, which are for builds alone */
    struct words paths;    /* the files and folders that the variables name */
    struct words hosts;    /* of the indexes */
};

struct pip_settings pip_settings_gather(struct arena *arena, const struct python_config *config);
