/* census.h: reads the scheduler's scene from the database, in time that does not grow with the
 * workloads that have ended.
 *
 * Threads: any, inside a transaction. A census outlasts that. */
#pragma once
#include "platform/control/reservations.h"
#include "platform/control/workload.h"
#include "platform/scheduler/scene.h"

enum census_extent {
    CENSUS_LIMITS, /* the site and the pools */
    CENSUS_ACTIVE, /* and the active workloads */
    CENSUS_ALL,    /* and those that wait */
};

struct census {
    const struct yard *yard;
    struct scene scene;
    struct project *projects;         /* of each tenant */
    struct reservation *reservations; /* of each reserve */
    struct arena arena;               /* for the gangs' holds */
    struct holds *holds;              /* and for those of budgets */
    size_t active_count;              /* those come first among the gangs; both parts go by id */
};

/* The project with that number is among the tenants, though it may have no work; 0 names none. */
void census_take(struct txn *t, const struct yard *yard, enum census_extent extent,
                 int64_t project_number, struct census *s);
void census_fini(struct census *s);

/* Each gives NULL if the scene has none. */
struct gang *census_gang(const struct census *s, int64_t id);
struct tenant *census_tenant(const struct census *s, int64_t number);
struct reserve *census_reserve(const struct census *s, const char *pool);
const struct project *census_project(const struct census *s, const struct tenant *tenant);

/* A workload of one of the tenants as a waiting gang, which is not in the scene. */
struct gang census_imagine(struct census *s, const struct workload *w);

struct amount census_need(const struct policy *policy, const struct workload *w);
struct amount census_site_limit(const struct policy *policy);
