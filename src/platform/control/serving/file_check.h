/* file_check.h: compares a version's files with their checksums before a deploy starts a replica.
 *
 * That is once for each deployment, so a model that wakes or scales up waits for no hashing. */
#pragma once
#include "platform/control/reconciler.h"

extern const struct reconciler file_check_reconciler;
