/* intake.h: stages a replica's inputs in, through the node cache, before it starts. */
#pragma once
#include "platform/porter/errand.h"
#include "platform/porter/manifest.h"

/* Fills an empty manifest. It outlasts the server's absence, and objects that are replaced. */
MUST_USE bool intake_run(const struct errand *e, struct manifest *manifest, struct err *err);
