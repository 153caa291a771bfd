#include "platform/executor/remote/verdicts.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "platform/executor/remote/mirror.h"

#define SUSPECT_SECONDS 600.0
#define LAG_SECONDS 30.0        /* for which a cluster may not know what it has just been given */
#define DOOMED_SECONDS 3.0      /* of silence that bear the cluster out */
#define LEAST_DIAL_SECONDS 30.0 /* that outposts get, from when they have nodes */

static bool has_begun(const struct remote_gang *g, const struct seat *seat)
{
    EACH_IN_SEAT(r, g, seat)
        if (r->status.start_time_us)
            return true;
    return false;
}

static void condemn(struct remote_gangs *gangs, struct remote_gang *g, const struct sighting *s,
                    const char *reason)
{
    bool is_for_all = s->post < 0 || (size_t)s->post >= g->seat_count;
    for (size_t i = 0; i < g->seat_count; i++) {
        struct seat *seat = &g->seats[i];
        if (!is_for_all && i != (size_t)s->post)
            continue;
        bool never_began = !g->is_launched || (s->state == CLUSTER_FAILED && !has_begun(g, seat));
        if (never_began && !seat_has_ended(g, seat))
            EACH_IN_SEAT(r, g, seat)
                mirror_add_lines(g, r->name, s->lines);
        if (s->state == CLUSTER_FAILED && never_began) {
            seat_end(gangs, g, seat, END_NOT_STARTED, reason);
        } else if (never_began) { /* the loss may follow an eviction too soon for a stop between */
            seat_end(gangs, g, seat, *g->news.eviction ? END_STOPPED : END_LOST, reason);
        } else {
            seat->doom = (struct replica_status){
                REPLICA_ENDED, s->is_out_of_memory ? END_OUT_OF_MEMORY : END_LOST};
            snprintf(seat->doom.detail, sizeof seat->doom.detail, "%s", reason);
        }
    }
}

void verdicts_take_sighting(struct remote_gangs *gangs, struct remote_gang *g,
                            const struct sighting *s)
{
    double now = clock_seconds();
    if (g->is_launching)
        return;
    switch (s->state) {
    case CLUSTER_WAITING:
    case CLUSTER_PLACED:
        g->nodes_time = s->state == CLUSTER_WAITING ? 0 : g->nodes_time > 0 ? g->nodes_time : now;
        for (size_t i = 0; i < g->seat_count; i++)
            g->seats[i].doom.phase = REPLICA_ABSENT;
        if (!g->is_launched)
            gang_tell_wait(gangs, g, s->state == CLUSTER_WAITING ? s->reason : "");
        break;
    case CLUSTER_EVICTING:
        gang_evict(gangs, g, *s->reason ? s->reason : "the cluster is taking its nodes back");
        break;
    case CLUSTER_UNKNOWN:
        if (g->place_time == 0 || now > g->place_time + LAG_SECONDS)
            condemn(gangs, g, s, "the cluster has no record of it");
        break;
    case CLUSTER_LOST:
    case CLUSTER_FAILED:
        condemn(gangs, g, s, *s->reason ? s->reason : "the cluster has ended it");
        break;
    }
}

static void give_up(struct remote_gangs *gangs, struct remote_gang *g, struct seat *seat,
                    double lost_seconds)
{
    const char *node = json_get_string(seat->holder, "host");
    json_object_set_new(gangs->silent, node, json_real(clock_seconds()));
    seat_end(gangs, g, seat, END_LOST,
             path_format("its node %s has been silent for %.0f s", node, lost_seconds).text);
}

json_t *verdicts_silent_nodes(struct remote_gangs *gangs)
{
    const char *node;
    json_t *since, *nodes = json_array();
    json_object_foreach(gangs->silent, node, since)
        if (clock_seconds() < json_real_value(since) + SUSPECT_SECONDS)
            json_array_append_new(nodes, json_string(node));
    return nodes;
}

static void judge_seat(struct remote_gangs *gangs, struct remote_gang *g, struct seat *seat,
                       double lost_seconds, double answering_since)
{
    double now = clock_seconds();
    bool has_hung_up = seat->was_heard && seat->wake_fd < 0;
    /* An outpost may outlive a container beside it, and not know what killed that. */
    if (seat->doom.phase == REPLICA_ENDED &&
        (has_hung_up || now > seat->heard + DOOMED_SECONDS || seat->doom.end == END_OUT_OF_MEMORY))
        seat_end(gangs, g, seat, seat->doom.end, seat->doom.detail);
    else if (now > fmax(seat->heard, answering_since) + lost_seconds && !seat_has_ended(g, seat))
        give_up(gangs, g, seat, lost_seconds);
}

/* If any outpost has ever dialled, it is these nodes that are at fault, and others may do better.
 */
static void judge_absentees(struct remote_gangs *gangs, struct remote_gang *g,
                            const struct executor_config *config)
{
    struct path reason = path_format(
        "it was given a node, but nothing there has reached the server at %s (executor.address); "
        "`trainyard doctor` checks that from a node",
        host_port_format(&config->address).text);
    for (struct seat *seat = g->seats; seat < g->seats + g->seat_count; seat++)
        if (seat->wake_fd < 0)
            seat_end(gangs, g, seat, gangs->was_dialled ? END_LOST : END_NOT_STARTED, reason.text);
}

void verdicts_judge_silence(struct remote_gangs *gangs, struct remote_gang *g,
                            const struct executor_config *config, double answering_since)
{
    double lost_seconds = (double)config->lost_seconds;
    if (g->is_launched)
        for (size_t i = 0; i < g->seat_count; i++)
            judge_seat(gangs, g, &g->seats[i], lost_seconds, answering_since);
    else if (g->nodes_time > 0 && !g->is_launching &&
             clock_seconds() >
                 fmax(g->nodes_time, answering_since) + fmax(lost_seconds, LEAST_DIAL_SECONDS))
        judge_absentees(gangs, g, config);
}
