#include "net/workers.h"

#include "base/mem.h"
#include "base/thread.h"

struct workers {
    const char *name;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct task_queue queue;
    size_t unfinished; /* tasks that are queued or running */
    size_t count, most;
    bool stopping;
    pthread_t threads[];
};

static void *work(void *argument)
{
    struct workers *w = argument;
    pthread_mutex_lock(&w->lock);
    while (!w->stopping || !STAILQ_EMPTY(&w->queue)) {
        struct task *task = STAILQ_FIRST(&w->queue);
        if (!task) {
            pthread_cond_wait(&w->has_work, &w->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&w->queue, link);
        pthread_mutex_unlock(&w->lock);
        task->run(task->owner);
        pthread_mutex_lock(&w->lock);
        w->unfinished--;
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

static bool add_thread(struct workers *w, struct err *err)
{
    if (!thread_start(&w->threads[w->count], w->name, work, w, err))
        return false;
    w->count++;
    return true;
}

struct workers *workers_start(const char *name, size_t most, struct err *err)
{
    struct workers *w = mem_new(1, sizeof *w + most * sizeof(pthread_t));
    w->name = name;
    w->most = most;
    STAILQ_INIT(&w->queue);
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->has_work, NULL);
    if (add_thread(w, err))
        return w;
    workers_stop(w);
    return NULL;
}

void workers_submit(struct workers *w, struct task *task)
{
    struct err ignored; /* without another thread, the task waits for one of the rest */
    pthread_mutex_lock(&w->lock);
    STAILQ_INSERT_TAIL(&w->queue, task, link);
    if (++w->unfinished > w->count && w->count < w->most)
        add_thread(w, &ignored);
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->has_work);
}

void workers_stop(struct workers *w)
{
    if (!w)
        return;
    pthread_mutex_lock(&w->lock);
    w->stopping = true;
    pthread_mutex_unlock(&w->lock);
    pthread_cond_broadcast(&w->has_work);
    for (size_t i = 0; i < w->count; i++)
        pthread_join(w->threads[i], NULL);
    pthread_cond_destroy(&w->has_work);
    pthread_mutex_destroy(&w->lock);
    free(w);
}
