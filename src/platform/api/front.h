/* front.h: where every request comes in, to be checked and sent on to one of the APIs. */
#pragma once
#include "net/gateway.h"
#include "platform/api/platform.h"

struct gateway_service front_service(struct platform *platform); /* borrows it */
