/* Parts of the platform that are not built yet. Each gives way to the real one at link time. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/command.h"
#include "net/exchange.h"
#include "platform/api/call.h"
#include "platform/executor/executor.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define WEAK __attribute__((weak))
#define ABSENT(name)                                                                               \
    WEAK void absent_##name(void) __asm__(#name);                                                  \
    void absent_##name(void)                                                                       \
    {                                                                                              \
        fputs(#name " is not built yet\n", stderr);                                                \
        abort();                                                                                   \
    }
#define RETURNS(name, value)                                                                       \
    WEAK const void *absent_##name(void) __asm__(#name);                                           \
    const void *absent_##name(void)                                                                \
    {                                                                                              \
        return value;                                                                              \
    }

static void release(struct executor *e)
{
}

static struct capacity capacity(struct executor *e)
{
    return (struct capacity){.is_sandboxed = true};
}

static struct executor nothing = {release, capacity};

// clang-format off
RETURNS(local_executor_new, &nothing) RETURNS(local_executor_diagnose, NULL)
RETURNS(control_start, &nothing) RETURNS(control_stop, NULL) RETURNS(control_end_all, NULL)
RETURNS(control_wake, NULL) RETURNS(storage_api_claims, NULL) RETURNS(custom_job_rules, NULL)
ABSENT(authority_close) ABSENT(authority_fingerprint) ABSENT(authority_open) ABSENT(authority_pem)
ABSENT(exchange_add_header) ABSENT(exchange_arena) ABSENT(exchange_collect)
ABSENT(exchange_head) ABSENT(exchange_header) ABSENT(exchange_respond) ABSENT(exchange_respond_json)
ABSENT(exchange_defer) ABSENT(exchange_stream) ABSENT(exchange_pause) ABSENT(exchange_respond_file)
ABSENT(gateway_start) ABSENT(gateway_stop) ABSENT(http_client_free) ABSENT(http_client_json)
ABSENT(http_client_new) ABSENT(storage_api_serve) ABSENT(storage_fill_bucket)
ABSENT(storage_upload_snapshot) ABSENT(custom_job_admit) ABSENT(custom_job_cancel)
ABSENT(custom_job_forget) ABSENT(custom_job_has_ended)
// clang-format on

WEAK void exchange_fail(struct exchange *x, const struct err *err)
{
}

WEAK void rpc_api_serve(struct call *call)
{
    exchange_fail(call->exchange, &(struct err){ERR_UNIMPLEMENTED, "not built yet"});
}

static const struct command *const no_verbs[] = {NULL};
WEAK const struct command storage_command = {"storage", "", "", "", "", .verbs = no_verbs};
WEAK const struct command users_command = {"users", "", "", "", "", .verbs = no_verbs};
