#include "base/stop.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* A signal handler has no other place to leave word. */
static atomic_bool requested;
static atomic_int descriptor = -1;

static void on_signal(int number)
{
    int saved = errno;
    if (atomic_exchange(&requested, true) && number == SIGINT) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    eventfd_write(descriptor, 1);
    errno = saved;
}

void stop_catch_signals(void)
{
    descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct sigaction action = {.sa_handler = on_signal}, hangup;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaction(SIGHUP, &action, NULL);
}

bool stop_requested(void)
{
    return atomic_load_explicit(&requested, memory_order_relaxed);
}

bool stop_check(struct err *err)
{
    return !stop_requested() || err_set(err, ERR_CANCELLED, "stopped by a signal");
}

int stop_descriptor(void)
{
    return descriptor;
}

void stop_as_interrupted(int signal_number)
{
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}
