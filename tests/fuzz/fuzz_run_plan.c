/* A plan that is accepted reads back the same after it is written. */
#include <assert.h>

#include "runner/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct buf first = BUF_WITH_LIMIT(RUN_PLAN_MAX_BYTES), second = first;
    struct run_plan plan;
    struct err err;
    if (run_plan_parse(&arena, (struct slice){(const char *)data, size}, &plan, &err)) {
        run_plan_format(&plan, &first);
        bool parsed = run_plan_parse(&arena, buf_slice(&first), &plan, &err);
        run_plan_format(&plan, &second);
        assert(parsed && slice_equal(buf_slice(&first), buf_slice(&second)));
    }
    buf_fini(&first);
    buf_fini(&second);
    arena_fini(&arena);
    return 0;
}
