/* handover.h: what becomes of one executor's gangs when the configuration chooses the other.
 *
 * The new one would take them for lost and start them again, while they still run. So the server
 * does not start until they have ended. Only serving replicas on this machine are simply killed,
 * since their endpoints replace them. Both fail with FAILED_PRECONDITION. */
#pragma once
#include "base/err.h"

MUST_USE bool handover_from_local(const char *gangs_folder, struct err *err);
MUST_USE bool handover_from_remote(const char *gangs_folder, struct err *err);
