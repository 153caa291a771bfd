#include "cli/endpoint_client.h"

json_t *endpoint_client_get(struct remote *r, const char *word, struct err *err)
{
    return resource_client_find(r, "endpoints", "endpoint", word, err);
}
