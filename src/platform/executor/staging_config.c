#include "platform/executor/staging_config.h"

#include "base/fields.h"
#include "platform/executor/paths.h"

#define DEFAULT_SYNC_SECONDS 30
#define MOST_SYNC_SECONDS 86400

#define IN_SECTION(name, kind)                                                                     \
    {                                                                                              \
#name, kind, offsetof(struct staging_config, name)                                         \
    }

static const struct field fields[] = {
    {"cache", FIELD_SWITCH, offsetof(struct staging_config, has_cache)},
    IN_SECTION(cache_gib, FIELD_NUMBER),
    IN_SECTION(sync_seconds, FIELD_COUNT),
    IN_SECTION(client, FIELD_TEXT),
    IN_SECTION(program, FIELD_TEXT),
    IN_SECTION(options, FIELD_TEXTS),
    {0},
};

static bool check(const struct staging_config *c, const json_t *section, struct err *err)
{
    if (json_is_number(json_object_get(section, "cache_gib")) &&
        !(c->cache_gib > 0 && c->cache_gib <= MOST_CACHE_GIB))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"cache_gib\" must be above 0, and at most %.0f; for none, set \"cache\" "
                       "to false",
                       MOST_CACHE_GIB);
    if (c->sync_seconds < 1 || c->sync_seconds > MOST_SYNC_SECONDS)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"sync_seconds\" must be from 1 to %d",
                       MOST_SYNC_SECONDS);
    if (c->program && *c->program != '/')
        return err_set(err, ERR_INVALID_ARGUMENT, "\"program\" must be a path that starts with /");
    return !c->client || strcmp(c->client, CLIENT_RCLONE) == 0 ||
           strcmp(c->client, CLIENT_GCSFUSE) == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"client\" must be " CLIENT_RCLONE " or " CLIENT_GCSFUSE);
}

bool staging_config_read(const json_t *section, struct staging_config *config, struct err *err)
{
    *config = (struct staging_config){.has_cache = true, .sync_seconds = DEFAULT_SYNC_SECONDS};
    return (fields_read(section, fields, config, err) && check(config, section, err)) ||
           err_wrap(err, "staging");
}

const char *staging_config_client(const struct staging_config *config)
{
    return config->client ? config->client : CLIENT_RCLONE;
}

const char *staging_config_program(const struct staging_config *config, struct arena *arena,
                                   const char *search_path)
{
    return config->program ? config->program
                           : path_search(arena, search_path, staging_config_client(config));
}
