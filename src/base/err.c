#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LEAST_CONTEXT_BYTES 100

static const struct {
    const char *name;
    unsigned http_status;
} codes[] = {
    [ERR_CANCELLED] = {"CANCELLED", 499},
    [ERR_UNKNOWN] = {"UNKNOWN", 500},
    [ERR_INVALID_ARGUMENT] = {"INVALID_ARGUMENT", 400},
    [ERR_DEADLINE_EXCEEDED] = {"DEADLINE_EXCEEDED", 504},
    [ERR_NOT_FOUND] = {"NOT_FOUND", 404},
    [ERR_ALREADY_EXISTS] = {"ALREADY_EXISTS", 409},
    [ERR_PERMISSION_DENIED] = {"PERMISSION_DENIED", 403},
    [ERR_RESOURCE_EXHAUSTED] = {"RESOURCE_EXHAUSTED", 429},
    [ERR_FAILED_PRECONDITION] = {"FAILED_PRECONDITION", 400},
    [ERR_ABORTED] = {"ABORTED", 409},
    [ERR_OUT_OF_RANGE] = {"OUT_OF_RANGE", 400},
    [ERR_UNIMPLEMENTED] = {"UNIMPLEMENTED", 501},
    [ERR_INTERNAL] = {"INTERNAL", 500},
    [ERR_UNAVAILABLE] = {"UNAVAILABLE", 503},
    [ERR_DATA_LOSS] = {"DATA_LOSS", 500},
    [ERR_UNAUTHENTICATED] = {"UNAUTHENTICATED", 401},
};

static enum err_code code_of_errno(int number)
{
    switch (number) {
    case ENOENT:
        return ERR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERR_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
    case EMFILE:
        return ERR_RESOURCE_EXHAUSTED;
    case EIO:
        return ERR_DATA_LOSS;
    default:
        return ERR_FAILED_PRECONDITION;
    }
}

/* Appends ": " and the cause. If both will not fit, it is the context that is cut short. */
static void add_cause(struct err *err, const char *cause)
{
    size_t room = sizeof err->message - sizeof "...: ";
    size_t kept = room - MIN(strlen(cause), room - LEAST_CONTEXT_BYTES);
    if (strlen(err->message) > kept + strlen("..."))
        memcpy(err->message + kept, "...", sizeof "...");
    err_append(err, ": %s", cause);
}

void err_format(struct err *err, enum err_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->code = code;
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void err_format_errno(struct err *err, const char *format, ...)
{
    int number = errno;
    va_list args;
    va_start(args, format);
    err->code = code_of_errno(number);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);

    char reason[128];
    add_cause(err, strerror_r(number, reason, sizeof reason));
}

void err_prefix(struct err *err, const char *format, ...)
{
    struct err cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    add_cause(err, cause.message);
}

void err_append(struct err *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

const char *err_code_name(enum err_code code)
{
    return codes[code].name;
}

unsigned err_http_status(enum err_code code)
{
    return codes[code].http_status;
}
