/* test.h: cmocka, with checks for calls that fill a `struct err`. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/err.h"
#include "base/slice.h"

/* cmocka does not declare that a failure never returns, and the analyser needs to know. */
#define fail_with(...) (fail_msg_expression(__VA_ARGS__), abort())
#define fail_msg_expression(...)                                                                   \
    (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#define require(condition) ((condition) ? (void)0 : fail_with("not true: %s", #condition))

/* These two take a call that fills a variable named `err`. */
#define assert_ok(call) ((call) ? (void)0 : fail_with("%s: %s", #call, err.message))
#define assert_fails(call, expected_code, words)                                                   \
    ((call) ? fail_with("%s succeeded", #call)                                                     \
     : err.code != (expected_code) || !strstr(err.message, words)                                  \
         ? fail_with("%s: %s: %s", #call, err_code_name(err.code), err.message)                    \
         : (void)0)

#define assert_slice_is(actual, expected)                                                          \
    do {                                                                                           \
        struct slice actual_slice = (actual);                                                      \
        if (!slice_equal(actual_slice, slice_of(expected)))                                        \
            fail_with("\"%.*s\" is not \"%s\"", (int)actual_slice.size, actual_slice.data,         \
                      expected);                                                                   \
    } while (0)
