#include "platform/control/chores.h"

#include <poll.h>

#include "base/log.h"
#include "base/mem.h"
#include "base/thread.h"
#include "platform/control/yard.h"

#define MAX_CHORES 64
#define MAX_OF_A_KIND 8
#define REST_TICKS 50 /* after a failure */
#define TICK_MS 20

struct chore {
    const struct yard *yard;
    chore_function *run; /* NULL in a free slot */
    char *key;
    pthread_t thread;
    atomic_bool is_stopping, has_ended;
};

struct chores {
    const struct yard *yard;
    struct chore slots[MAX_CHORES];
};

struct chores *chores_new(const struct yard *yard)
{
    struct chores *chores = NEW(struct chores);
    chores->yard = yard;
    return chores;
}

static void join(struct chore *c)
{
    pthread_join(c->thread, NULL);
    free(c->key);
    c->run = NULL;
}

void chores_free(struct chores *chores)
{
    if (!chores)
        return;
    for (size_t i = 0; i < MAX_CHORES; i++)
        chores->slots[i].is_stopping = true;
    for (size_t i = 0; i < MAX_CHORES; i++)
        if (chores->slots[i].run)
            join(&chores->slots[i]);
    free(chores);
}

static void *perform(void *argument)
{
    struct chore *c = argument;
    struct err err;
    if (!c->run(c->yard, c->key, &c->is_stopping, &err) && !c->is_stopping) {
        log_warning("%s is held up, and will be tried again: %s", c->key, err.message);
        for (int i = 0; i < REST_TICKS && !c->is_stopping; i++)
            poll(NULL, 0, TICK_MS);
    }
    c->has_ended = true;
    control_wake(c->yard->control);
    return NULL;
}

static struct chore *find(struct chores *chores, chore_function *run, const char *key)
{
    for (struct chore *c = chores->slots; c < chores->slots + MAX_CHORES; c++)
        if (c->run == run && (!run || strcmp(c->key, key) == 0))
            return c;
    return NULL;
}

void chores_start(struct chores *chores, chore_function *run, const char *key)
{
    size_t of_its_kind = 0;
    for (struct chore *c = chores->slots; c < chores->slots + MAX_CHORES; c++) {
        if (c->run && c->has_ended)
            join(c);
        of_its_kind += c->run == run;
    }
    struct chore *c = find(chores, NULL, NULL);
    if (!c || of_its_kind >= MAX_OF_A_KIND || find(chores, run, key))
        return;
    *c = (struct chore){chores->yard, run, mem_copy_string(key)};
    struct err err;
    if (thread_start(&c->thread, "chore", perform, c, &err))
        return;
    log_warning("%s is held up: %s", key, err.message);
    free(c->key);
    c->run = NULL;
}

void chores_interrupt(struct chores *chores, chore_function *run, const char *key)
{
    struct chore *c = find(chores, run, key);
    if (c)
        c->is_stopping = true;
}
