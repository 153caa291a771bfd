#include "net/loop.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"

#define CALLBACKS_BETWEEN_POLLS 16 /* so that one that keeps activating itself starves nobody */
#define STOP_INTERVAL_MS 10
#define EVICTION_AGE_SECONDS 0.25

struct event *loop_event(struct loop *loop, int fd, short what, event_callback_fn callback,
                         void *owner)
{
    struct event *event = event_new(loop->events, fd, what, callback, owner);
    if (!event)
        abort(); /* as mem_new does */
    return event;
}

void timer_start(struct event *timer, unsigned delay_ms)
{
    event_add(timer, &(struct timeval){delay_ms / 1000, (suseconds_t)(delay_ms % 1000) * 1000});
}

static void on_deadline(int fd, short what, void *owner)
{
    struct member *m = owner;
    member_work(m);
    m->stop(m->owner, true);
}

void member_join(struct member *m, struct loop *loop, void (*stop)(void *owner, bool at_once),
                 void *owner)
{
    *m = (struct member){loop, stop, owner, loop_event(loop, -1, 0, on_deadline, m)};
    LIST_INSERT_HEAD(&loop->members, m, link);
    loop->member_count++;
}

void member_leave(struct member *m)
{
    member_work(m);
    event_free(m->deadline);
    LIST_REMOVE(m, link);
    m->loop->member_count--;
}

void member_work(struct member *m)
{
    event_del(m->deadline);
    if (m->idle_since > 0)
        TAILQ_REMOVE(&m->loop->idle, m, idle_link);
    m->idle_since = 0;
}

void member_wait(struct member *m, unsigned limit_ms)
{
    member_work(m);
    timer_start(m->deadline, limit_ms);
}

void member_idle(struct member *m, unsigned limit_ms)
{
    member_wait(m, limit_ms);
    m->idle_since = clock_seconds();
    TAILQ_INSERT_TAIL(&m->loop->idle, m, idle_link);
}

bool loop_evict(struct loop *loop)
{
    struct member *oldest = TAILQ_FIRST(&loop->idle);
    if (!oldest || clock_seconds() < oldest->idle_since + EVICTION_AGE_SECONDS)
        return false;
    on_deadline(-1, EV_TIMEOUT, oldest);
    return true;
}

/* Stopping one member may free others, so those yet to be asked wait on a list of their own. */
static void on_stop_timer(int fd, short what, void *owner)
{
    struct loop *loop = owner;
    struct member_list unasked = LIST_HEAD_INITIALIZER(unasked);
    struct member *m;
    while ((m = LIST_FIRST(&loop->members))) {
        LIST_REMOVE(m, link);
        LIST_INSERT_HEAD(&unasked, m, link);
    }
    bool at_once = clock_seconds() > loop->stop_deadline;
    while ((m = LIST_FIRST(&unasked))) {
        LIST_REMOVE(m, link);
        LIST_INSERT_HEAD(&loop->members, m, link);
        m->stop(m->owner, at_once);
    }
    if (loop->member_count)
        timer_start(loop->stop_timer, STOP_INTERVAL_MS);
    else
        event_base_loopbreak(loop->events);
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
    loop->stop_deadline = clock_seconds() + loop->limits.stop_ms / 1e3;
    timer_start(loop->stop_timer, 0);
}

void loop_post(struct loop *loop, struct task *task)
{
    /* The write is under the lock, since the last task to be run lets the loop be freed. */
    pthread_mutex_lock(&loop->mail_lock);
    if (STAILQ_EMPTY(&loop->mail))
        eventfd_write(loop->mail_fd, 1);
    STAILQ_INSERT_TAIL(&loop->mail, task, link);
    pthread_mutex_unlock(&loop->mail_lock);
}

static void on_mail(int fd, short what, void *owner)
{
    struct loop *loop = owner;
    struct task_queue mail = STAILQ_HEAD_INITIALIZER(mail);
    eventfd_t ignored;
    eventfd_read(fd, &ignored);
    pthread_mutex_lock(&loop->mail_lock);
    STAILQ_CONCAT(&mail, &loop->mail);
    pthread_mutex_unlock(&loop->mail_lock);
    for (struct task *task = STAILQ_FIRST(&mail), *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        task->run(task->owner);
    }
}

static struct event_base *new_event_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    event_config_require_features(config, EV_FEATURE_ET);
    event_config_set_max_dispatch_interval(config, NULL, CALLBACKS_BETWEEN_POLLS, 0);
    struct event_base *events = event_base_new_with_config(config);
    event_config_free(config);
    return events;
}

struct loop *loop_new(const struct gateway_limits *limits, struct err *err)
{
    int mail_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct event_base *events = mail_fd < 0 ? NULL : new_event_base();
    if (!events) {
        err_format_errno(err, "cannot start the network loop");
        if (mail_fd >= 0)
            close(mail_fd);
        return NULL;
    }
    struct loop *loop = NEW(struct loop);
    loop->events = events;
    loop->limits = *limits;
    TAILQ_INIT(&loop->idle);
    loop->stop_timer = loop_event(loop, -1, 0, on_stop_timer, loop);
    pthread_mutex_init(&loop->mail_lock, NULL);
    STAILQ_INIT(&loop->mail);
    loop->mail_fd = mail_fd;
    loop->mail_event = loop_event(loop, mail_fd, EV_READ | EV_PERSIST, on_mail, loop);
    event_add(loop->mail_event, NULL);
    return loop;
}

void loop_run(struct loop *loop)
{
    event_base_dispatch(loop->events);
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    event_free(loop->stop_timer);
    event_free(loop->mail_event);
    event_base_free(loop->events);
    close(loop->mail_fd);
    pthread_mutex_destroy(&loop->mail_lock);
    free(loop);
}
