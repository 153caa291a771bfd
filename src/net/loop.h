/* loop.h: the gateway's network loop, and the register of everything that lives on it.
 *
 * Whatever holds a socket or an exchange is a member. That gives every state one kind of deadline,
 * one way to be evicted when descriptors run short, and one way to be stopped.
 *
 * Threads: the loop's own, except for loop_post. */
#pragma once
#include <event2/event.h>
#include <pthread.h>

#include "net/gateway.h"
#include "net/workers.h"

struct member {
    struct loop *loop;
    /* Asks it to leave: `at_once`, or else when what it has under way is done. It is asked again
     * and again until it has left. */
    void (*stop)(void *owner, bool at_once);
    void *owner;

    struct event *deadline;
    double idle_since; /* 0 unless it is on the loop's list of idle members */
    LIST_ENTRY(member) link;
    TAILQ_ENTRY(member) idle_link;
};

struct loop {
    struct event_base *events;
    struct gateway_limits limits;
    size_t member_count;
    bool stopping;
    char scratch[128 * KIB]; /* for any callback, until it returns */

    LIST_HEAD(member_list, member) members;
    TAILQ_HEAD(, member) idle; /* the longest idle first */
    struct event *stop_timer;
    double stop_deadline;

    pthread_mutex_t mail_lock;
    struct task_queue mail;
    struct event *mail_event;
    int mail_fd;
};

MUST_USE struct loop *loop_new(const struct gateway_limits *limits, struct err *err);
void loop_free(struct loop *loop); /* accepts NULL */

/* Returns once loop_stop has been called and every member has left. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

void loop_post(struct loop *loop, struct task *task); /* runs it on the loop */

/* As event_new, but never NULL. */
struct event *loop_event(struct loop *loop, int fd, short what, event_callback_fn callback,
                         void *owner);
void timer_start(struct event *timer, unsigned delay_ms);

/* Stops the member that has been idle longest, unless it has hardly had the time to speak. */
bool loop_evict(struct loop *loop);

void member_join(struct member *m, struct loop *loop, void (*stop)(void *owner, bool at_once),
                 void *owner);
void member_leave(struct member *m);

/* Each replaces the one before. A member whose time runs out is stopped at once. */
void member_idle(struct member *m, unsigned limit_ms); /* on its client, so it may be evicted */
void member_wait(struct member *m, unsigned limit_ms);
void member_work(struct member *m); /* no deadline */
