#include "platform/api/own_api.h"

const struct own_route job_routes[] = {{0}};
