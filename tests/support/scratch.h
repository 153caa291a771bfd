/* scratch.h: files for a test or a fuzzer, in a folder of its own that is removed at exit.
 * These calls abort if they fail. */
#pragma once
#include "base/file.h"

struct path scratch_path(const char *name);
struct path scratch_file(const char *name, struct slice contents); /* replaces an earlier one */
void scratch_remove(const char *name);                             /* a file or a whole folder */
