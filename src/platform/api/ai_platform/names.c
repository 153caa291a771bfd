#include "platform/api/ai_platform/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define LEAST_ID UINT64_C(1000000000) /* Vertex lets a caller choose up to ten digits */

struct slice ai_platform_region(const struct request_head *head)
{
    struct slice region = slice_of(head->host);
    return slice_take_suffix(&region, SLICE("-ml.googleapis.com")) ? region : SLICE("us-central1");
}

struct version_id ai_platform_version_id(struct slice version)
{
    struct version_id id;
    if (version.size && isdigit((unsigned char)*version.data))
        snprintf(id.text, sizeof id.text, "%.*s", (int)version.size, version.data);
    else
        snprintf(id.text, sizeof id.text, "%" PRIu64,
                 LEAST_ID + XXH3_64bits(version.data, version.size) % (9 * LEAST_ID));
    return id;
}

const char *ai_platform_version_name(const json_t *deployed_model)
{
    const char *name = json_get_string(deployed_model, "displayName");
    const char *id = json_get_string(deployed_model, "id");
    return strcmp(ai_platform_version_id(slice_of(name)).text, id) == 0 ? name : id;
}
