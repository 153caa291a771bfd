/* table_trial.h: what the fuzzers of the file formats share. */
#pragma once
#include "engine/data/draft.h"

/* Takes a file through detection, the survey and preparation, with its last column as the target.
 * Any refusal is fine, but it aborts if the passes disagree about the rows, or if what they
 * prepared cannot be opened again. */
void table_trial(const char *path, struct data_settings settings);
