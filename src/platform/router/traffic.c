#include <math.h>

#include "platform/router/state.h"

#define FIRST_BUCKET_SECONDS 10e-6
#define BUCKETS_PER_DOUBLING 4

double latency_bucket_seconds(size_t bucket)
{
    return bucket + 1 < LATENCY_BUCKETS
               ? FIRST_BUCKET_SECONDS * exp2((double)bucket / BUCKETS_PER_DOUBLING)
               : INFINITY;
}

static size_t bucket_of(double seconds)
{
    double place = ceil(BUCKETS_PER_DOUBLING * log2(MAX(seconds / FIRST_BUCKET_SECONDS, 1)));
    return (size_t)MIN(place, LATENCY_BUCKETS - 1);
}

void traffic_time(struct model *model, double seconds, double replica_seconds)
{
    struct model_traffic *traffic = &model->traffic;
    traffic->latency[bucket_of(seconds)]++;
    traffic->replica_latency[bucket_of(replica_seconds)]++;
    traffic->latency_seconds += seconds;
}

void traffic_move(struct model *model, int waiting, int in_flight)
{
    struct model_traffic *traffic = &model->traffic;
    double seconds = model->router->now - model->integrated_until;
    model->integrated_until = model->router->now;
    traffic->waiting_seconds += seconds * traffic->waiting;
    traffic->in_flight_seconds += seconds * traffic->in_flight;
    traffic->waiting += (unsigned)waiting;
    traffic->in_flight += (unsigned)in_flight;
    model->endpoint->tenant->requests += waiting + in_flight;
}

bool router_read_traffic(struct router *router, const char *endpoint, const char *model_id,
                         struct model_traffic *traffic)
{
    router_lock(router);
    struct model *model = table_find_model(table_find(router, endpoint), model_id);
    if (model) {
        traffic_move(model, 0, 0);
        *traffic = model->traffic;
    }
    router_unlock(router);
    return model != NULL;
}

void router_open_tap(struct router *router, const char *name, enum tap tap, double fraction)
{
    router_lock(router);
    struct served_endpoint *endpoint = table_find(router, name);
    if (endpoint)
        endpoint->taps[tap].fraction = fraction;
    router_unlock(router);
}

uint64_t router_drain_tap(struct router *router, const char *name, enum tap tap,
                          void (*visit)(void *context, const struct sample *sample), void *context)
{
    struct tap_state taken = {0};
    router_lock(router);
    struct served_endpoint *endpoint = table_find(router, name);
    if (endpoint) {
        taken = endpoint->taps[tap];
        endpoint->taps[tap] = (struct tap_state){taken.fraction};
    }
    router_unlock(router);
    uint64_t dropped = taken.dropped;
    tap_empty(&taken, visit, context);
    return dropped;
}
