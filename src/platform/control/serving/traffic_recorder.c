#include "platform/control/serving/traffic_recorder.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/serving/deployment.h"
#include "platform/control/serving/tally.h"
#include "platform/control/serving/traffic_history.h"

#define SPAN_US (HISTORY_FINEST_SECONDS * SECOND_US)
#define SOONEST_US (SECOND_US / 10) /* between two readings that only a wake has asked for */

struct meter {
    struct meter *next;
    char endpoint[256], id[24];
    bool is_draining, is_listed;
    struct model_traffic recorded;
};

struct recorder {
    const struct yard *yard;
    int64_t revision;
    int64_t read_us; /* the last reading of all; what has come since belongs to its span */
    struct meter *meters;
};

static struct meter *meter_for(struct recorder *r, const char *endpoint, const char *id)
{
    struct meter *m = r->meters;
    while (m && (strcmp(m->id, id) != 0 || strcmp(m->endpoint, endpoint) != 0))
        m = m->next;
    if (m)
        return m;
    m = NEW(struct meter);
    snprintf(m->endpoint, sizeof m->endpoint, "%s", endpoint);
    snprintf(m->id, sizeof m->id, "%s", id);
    m->next = r->meters;
    return r->meters = m;
}

static void drop_unlisted(struct recorder *r)
{
    for (struct meter **link = &r->meters, *m; (m = *link);) {
        if (m->is_listed) {
            link = &m->next;
            continue;
        }
        *link = m->next;
        free(m);
    }
}

static void list_meters(struct recorder *r, struct txn *t, const char *endpoint)
{
    for (struct meter *m = r->meters; m; m = m->next)
        m->is_listed &= strcmp(m->endpoint, endpoint) != 0;
    json_t *ids = deployment_ids(t, endpoint);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct meter *m = meter_for(r, endpoint, json_string_value(json_array_get(ids, i)));
        struct deployment d;
        struct err in_txn;
        m->is_listed = deployment_find(t, endpoint, m->id, &d, &in_txn);
        m->is_draining = d.phase == DEPLOYMENT_DRAINING;
        deployment_fini(&d);
    }
    json_decref(ids);
}

static bool learn_deployments(struct recorder *r, struct err *err)
{
    struct txn *t = db_begin_read(r->yard->site.db);
    int64_t revision = r->revision;
    json_t *names = endpoints_touched(t, &revision);
    for (size_t i = 0; i < json_array_size(names); i++)
        list_meters(r, t, json_string_value(json_array_get(names, i)));
    json_decref(names);
    bool ok = db_end(t, true, err);
    r->revision = ok ? revision : r->revision;
    return ok;
}

/* Counts that cannot be stored are lost, rather than put in a span where they do not belong. */
static bool record(struct recorder *r, bool reads_all, struct err *err)
{
    struct txn *t = NULL;
    for (struct meter *m = r->meters; m; m = m->next) {
        struct model_traffic now;
        if ((!reads_all && !m->is_draining && m->is_listed) ||
            !router_read_traffic(r->yard->site.router, m->endpoint, m->id, &now))
            continue;
        json_t *tally = tally_since(&now, &m->recorded);
        if (!tally)
            continue;
        t = t ? t : db_begin_write(r->yard->site.db);
        traffic_history_add(t, m->endpoint, m->id, r->read_us, tally);
        json_decref(tally);
        m->recorded = now;
    }
    return !t || db_end(t, true, err);
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct recorder *r = state;
    if (!learn_deployments(r, err))
        return false;
    int64_t now = timestamp_now();
    bool reads_all = now / SPAN_US != r->read_us / SPAN_US || now - r->read_us >= SOONEST_US;
    bool ok = record(r, reads_all, err);
    r->read_us = reads_all ? now : r->read_us;
    drop_unlisted(r);
    if (r->meters)
        *due = clock_seconds() + (double)(SPAN_US - now % SPAN_US) / SECOND_US;
    return ok;
}

static void *start(const struct yard *yard, struct err *err)
{
    struct recorder *r = NEW(struct recorder);
    *r = (struct recorder){yard, .read_us = timestamp_now()};
    return r;
}

static void stop(void *state)
{
    struct recorder *r = state;
    struct err too_late;
    record(r, true, &too_late);
    for (struct meter *m = r->meters; m; m = m->next)
        m->is_listed = false;
    drop_unlisted(r);
    free(r);
}

const struct reconciler traffic_reconciler = {"endpoints' timelines", step, start, stop};
