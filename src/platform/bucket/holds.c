#include "platform/bucket/holds.h"

#include <stdbool.h>
#include <string.h>

void holds_init(struct holds *holds)
{
    pthread_mutex_init(&holds->lock, NULL);
    pthread_cond_init(&holds->released, NULL);
}

void holds_fini(struct holds *holds)
{
    pthread_cond_destroy(&holds->released);
    pthread_mutex_destroy(&holds->lock);
}

static bool covers(const struct hold *hold, const char *name)
{
    return name && (strcmp(hold->names[0], name) == 0 ||
                    (hold->names[1] && strcmp(hold->names[1], name) == 0));
}

static bool is_blocked(const struct holds *holds, const struct hold *hold)
{
    for (const struct hold *other = holds->taken; other; other = other->next)
        if (other->bucket_id == hold->bucket_id &&
            (!other->names[0] || !hold->names[0] || covers(other, hold->names[0]) ||
             covers(other, hold->names[1])))
            return true;
    return false;
}

void hold_take(struct holds *holds, struct hold *hold)
{
    pthread_mutex_lock(&holds->lock);
    while (is_blocked(holds, hold))
        pthread_cond_wait(&holds->released, &holds->lock);
    hold->next = holds->taken;
    holds->taken = hold;
    pthread_mutex_unlock(&holds->lock);
}

void hold_release(struct holds *holds, struct hold *hold)
{
    pthread_mutex_lock(&holds->lock);
    struct hold **link = &holds->taken;
    while (*link != hold)
        link = &(*link)->next;
    *link = hold->next;
    pthread_cond_broadcast(&holds->released);
    pthread_mutex_unlock(&holds->lock);
}
