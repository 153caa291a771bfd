#include "platform/control/serving/meter.h"

#include <math.h>

#include "base/clock.h"

void meter_fini(struct meter *m)
{
    json_decref(m->cpu_seconds);
    *m = (struct meter){0};
}

struct load meter_read(struct meter *m, struct executor *e, struct replica_list replicas,
                       double cpus, const struct model_traffic *traffic)
{
    struct meter now = {clock_seconds(), traffic->waiting_seconds + traffic->in_flight_seconds,
                        traffic->answered + traffic->bad_requests + traffic->failed +
                            traffic->turned_away,
                        json_object()};
    struct load load = {0};
    double used_seconds = 0, total;
    unsigned measured = 0;
    EACH_REPLICA(r, replicas) {
        if (!serving_replica_is_ready(r))
            continue;
        load.ready++;
        if (!e->cpu_seconds(e, serving_replica_gang(r).text, r->id, &total))
            continue;
        json_object_set_new(now.cpu_seconds, r->id, json_real(total));
        const json_t *before = json_object_get(m->cpu_seconds, r->id);
        used_seconds += before ? fmax(total - json_real_value(before), 0) : 0;
        measured += before != NULL;
    }
    double seconds = now.time - m->time;
    if (m->time > 0 && seconds > 0) {
        load.cpu = used_seconds / MAX(measured, 1) * load.ready / (cpus * seconds);
        load.requests = fmax(now.request_seconds - m->request_seconds, 0) / seconds;
        load.rate = 60 * fmax((double)now.request_count - (double)m->request_count, 0) / seconds;
    }
    meter_fini(m);
    *m = now;
    return load;
}
