/* log.h: one-line messages for people, on standard error. Safe from any thread.
 * Control characters are escaped, so users' text may be passed as it is. */
#pragma once
#include "base/macros.h"

PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
PRINTF_LIKE(1) void log_error(const char *format, ...);
