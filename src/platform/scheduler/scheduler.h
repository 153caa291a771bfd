/* scheduler.h: which waiting gangs start now, which spot jobs make way, and why the others wait.
 *
 * A pass is a pure function of its scene: it has no clock and remembers nothing. It serves, in
 * this order, serving replicas, pools that want more reserved, one child of each running job, jobs,
 * and spot jobs. A gang gets all that it needs or nothing.
 *
 * Invariants, if its decisions are carried out:
 *  1. No start takes a pool, a project or the site past a limit, except that a job's one child is
 *     lent CPUs, memory and a place. Accelerators are never lent.
 *  2. Only spot jobs use what is reserved for another, and they are evicted when it is needed,
 *     though not for a job that they themselves submitted.
 *  3. Every job that could run does in the end, if running jobs end. Spot jobs have no such right.
 *  4. A gang that lacks room in its pool or its project holds up none outside it, and one that
 *     cannot fit holds up none at all.
 *
 * Threads: any, each with a scene of its own. */
#pragma once
#include "platform/scheduler/scene.h"

#define MAX_LENDING_DEPTH 4 /* so that a job which submits itself cannot fill the machine */

void scheduler_pass(struct scene *scene); /* once for a scene */
void scheduler_fini(struct scene *scene); /* releases what a pass or tally_open has added */

/* HELD, TOO_LARGE or SHUT_OUT if no job's end would let the gang start, and otherwise NOTHING. */
struct decision scheduler_screen(struct scene *scene, const struct gang *g);
