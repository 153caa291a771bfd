/* fleet.h: the reconciler that gives deployments (deployment.h) their replicas, and tells the
 * router what each endpoint has.
 *
 * It looks at every deployed model's crew (crew.h) in one read, and writes only for an endpoint
 * where something has happened. */
#pragma once
#include "platform/control/reconciler.h"

extern const struct reconciler fleet_reconciler;
