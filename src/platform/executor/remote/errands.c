#include "platform/executor/remote/errands.h"

#include <math.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"

struct errand {
    struct errands *all;
    void (*run)(void *);
    void *argument;
};

void errands_init(struct errands *all)
{
    *all = (struct errands){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                            .cancel_fd = eventfd(0, EFD_CLOEXEC)};
}

void errands_fini(struct errands *all)
{
    eventfd_write(all->cancel_fd, 1);
    pthread_mutex_lock(&all->lock);
    while (all->count)
        pthread_cond_wait(&all->is_idle, &all->lock);
    pthread_mutex_unlock(&all->lock);
    close(all->cancel_fd);
}

static void *run_errand(void *argument)
{
    struct errand errand = *(struct errand *)argument;
    free(argument);
    errand.run(errand.argument);
    OPENSSL_thread_stop(); /* now, since the process may exit as soon as we are counted out */
    pthread_mutex_lock(&errand.all->lock);
    if (--errand.all->count == 0)
        pthread_cond_signal(&errand.all->is_idle);
    pthread_mutex_unlock(&errand.all->lock);
    return NULL;
}

bool errands_start(struct errands *all, const char *name, void (*run)(void *), void *argument)
{
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){all, run, argument};
    pthread_t thread;
    struct err err;
    pthread_mutex_lock(&all->lock);
    bool ok = thread_start(&thread, name, run_errand, errand, &err);
    all->count += ok;
    pthread_mutex_unlock(&all->lock);
    if (ok) {
        pthread_detach(thread);
    } else {
        log_warning("%s", err.message);
        free(errand);
    }
    return ok;
}

bool errands_await(const struct errands *all, int fd, double seconds)
{
    struct pollfd events[] = {{all->cancel_fd, POLLIN}, {fd, POLLIN}};
    poll(events, COUNT_OF(events), isinf(seconds) ? -1 : (int)ceil(fmax(seconds, 0) * 1000));
    return !events[0].revents;
}
