/* query.h: Google's filters on artifacts, contexts and executions.
 *
 *     schema_title="system.Model" AND metadata.auc.number_value>0.9 AND in_context("projects/...")
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/metadata/metadata.h"

/* Parses and binds one for a query in which `listings` is called l. Fails with INVALID_ARGUMENT. */
MUST_USE bool query_parse(struct txn *t, struct arena *arena, enum metadata_kind kind,
                          const char *text, struct filter **filter, struct err *err);
