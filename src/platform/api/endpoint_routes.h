/* endpoint_routes.h: what our own routes below an endpoint share. */
#pragma once
#include "platform/api/own_api.h"
#include "platform/api/rpc/names.h"

#define ENDPOINT_ROUTE "projects/*/locations/*/endpoints/*"

/* name_allow, for the endpoint that such a route names. */
MUST_USE bool endpoint_route_allow(const struct own_request *request, const char *permission,
                                   struct name *name, struct err *err);
MUST_USE bool endpoint_route_check_exists(struct txn *t, const struct name *name, struct err *err);
