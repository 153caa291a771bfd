/* An outpost reads any plan, with any marks, and one that it accepts survives another journey. */
#include <assert.h>

#include "platform/executor/outpost/localise.h"
#include "platform/executor/remote/orders.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *orders = json_loadb((const char *)data, size, 0, NULL);
    struct arena arena = {0};
    struct gang_plan plan;
    struct err err;
    if (orders_read_plan(&arena, orders, &plan, &err)) {
        localise_orders(orders, "/node/shared", "127.0.0.1:1");
        json_t *first = orders_of_plan(&plan);
        bool is_read = orders_read_plan(&arena, first, &plan, &err);
        json_t *second = orders_of_plan(&plan);
        assert(is_read && json_equal(first, second));
        json_decref(first);
        json_decref(second);
    }
    struct replica_status status;
    assert(!orders_read_status(orders, &status) || status.phase <= REPLICA_ENDED);
    arena_fini(&arena);
    json_decref(orders);
    return 0;
}
