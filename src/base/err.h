/* err.h: how a call says why it failed.
 *
 * A fallible call returns false and fills a `struct err` with a canonical API status and a
 * sentence that the user can act on. Callers add context with err_wrap; only the outermost
 * prints. The three macros evaluate to false, so `return err_set(...)` reports and fails. */
#pragma once
#include <stdbool.h>

#include "base/macros.h"

/* The numbers are those of google.rpc.Code. */
enum err_code {
    ERR_CANCELLED = 1,
    ERR_UNKNOWN = 2,
    ERR_INVALID_ARGUMENT = 3,
    ERR_DEADLINE_EXCEEDED = 4,
    ERR_NOT_FOUND = 5,
    ERR_ALREADY_EXISTS = 6,
    ERR_PERMISSION_DENIED = 7,
    ERR_RESOURCE_EXHAUSTED = 8,
    ERR_FAILED_PRECONDITION = 9,
    ERR_ABORTED = 10,
    ERR_OUT_OF_RANGE = 11,
    ERR_UNIMPLEMENTED = 12,
    ERR_INTERNAL = 13,
    ERR_UNAVAILABLE = 14,
    ERR_DATA_LOSS = 15,
    ERR_UNAUTHENTICATED = 16,
};

struct err {
    enum err_code code;
    char message[1020];
};

/* Macros, so that the compiler and the analyser see the `false`. */
#define err_set(err, ...) (err_format(err, __VA_ARGS__), err_false())
/* Appends ": " and the text of errno, and picks the status from errno. */
#define err_system(err, ...) (err_format_errno(err, __VA_ARGS__), err_false())
/* Puts the text and ": " in front of the message. */
#define err_wrap(err, ...) (err_prefix(err, __VA_ARGS__), err_false())

static inline bool err_false(void)
{
    return false;
}

PRINTF_LIKE(3) void err_format(struct err *err, enum err_code code, const char *format, ...);
PRINTF_LIKE(2) void err_format_errno(struct err *err, const char *format, ...);
PRINTF_LIKE(2) void err_prefix(struct err *err, const char *format, ...);
PRINTF_LIKE(2) void err_append(struct err *err, const char *format, ...);

const char *err_code_name(enum err_code code); /* such as "NOT_FOUND" */
unsigned err_http_status(enum err_code code);
