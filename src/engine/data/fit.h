/* fit.h: fits a drafted schema's means, scales, quantiles and vocabularies to the training rows,
 * in double precision and in bounded memory. */
#pragma once
#include "engine/data/binding.h"

struct fit;

/* `binding` is of `schema`. Both are borrowed. */
struct fit *fit_new(struct schema *schema, const struct binding *binding, uint64_t seed);
void fit_free(struct fit *fit); /* accepts NULL */

void fit_add_row(struct fit *fit, const struct sheet *sheet, double label);

/* Completes the schema. Columns that turn out to carry nothing become COLUMN_UNUSED, with a
 * warning, so the binding is stale afterwards. Fails if no column is left. */
MUST_USE bool fit_finish(struct fit *fit, struct err *err);
