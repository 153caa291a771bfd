#include "platform/access/passes.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <xxhash.h>

#include "base/entropy.h"
#include "base/mem.h"
#include "base/timestamp.h"

#define SETS 1024
#define WAYS 4
#define MAX_KEY_BYTES (4 * KIB) /* a JWT has under one */

struct entry {
    struct pass pass;
    size_t token_size, project_size;
    char key[]; /* the one and then the other */
};

struct passes {
    struct db *db;
    uint64_t seed;
    pthread_mutex_t lock;
    struct entry *sets[SETS][WAYS]; /* the newest first */
};

struct passes *passes_new(struct db *db, struct err *err)
{
    if (!db_watch(db, "credentials", err) || !db_watch(db, "principals", err) ||
        !db_watch(db, "bindings", err) || !db_watch(db, "projects", err))
        return NULL;
    struct passes *passes = NEW(struct passes);
    passes->db = db;
    entropy_fill(&passes->seed, sizeof passes->seed);
    pthread_mutex_init(&passes->lock, NULL);
    return passes;
}

void passes_free(struct passes *passes)
{
    if (!passes)
        return;
    for (size_t set = 0; set < SETS; set++)
        for (size_t way = 0; way < WAYS; way++)
            free(passes->sets[set][way]);
    pthread_mutex_destroy(&passes->lock);
    free(passes);
}

uint64_t passes_edition(const struct passes *passes)
{
    return db_watched_commits(passes->db);
}

bool pass_holds(const struct passes *passes, const struct pass *pass)
{
    return pass->edition == passes_edition(passes) &&
           (!pass->expire_time_us || pass->expire_time_us > timestamp_now());
}

static struct entry **set_of(struct passes *passes, struct slice token, struct slice project)
{
    uint64_t hash = XXH3_64bits_withSeed(token.data, token.size, passes->seed);
    return passes->sets[XXH3_64bits_withSeed(project.data, project.size, hash) % SETS];
}

/* WAYS if it is not there. */
static size_t find_way(struct entry *const *set, struct slice token, struct slice project)
{
    for (size_t way = 0; way < WAYS && set[way]; way++) {
        const struct entry *e = set[way];
        if (e->token_size == token.size && CRYPTO_memcmp(e->key, token.data, token.size) == 0 &&
            slice_equal((struct slice){e->key + e->token_size, e->project_size}, project))
            return way;
    }
    return WAYS;
}

void passes_keep(struct passes *passes, struct slice token, struct slice project,
                 const struct pass *pass)
{
    if (token.size + project.size > MAX_KEY_BYTES)
        return;
    struct entry *entry = mem_new(1, sizeof *entry + token.size + project.size);
    *entry = (struct entry){*pass, token.size, project.size};
    memcpy(mempcpy(entry->key, token.data, token.size), project.data, project.size);

    struct entry **set = set_of(passes, token, project);
    pthread_mutex_lock(&passes->lock);
    size_t way = find_way(set, token, project);
    way = MIN(way, WAYS - 1);
    free(set[way]);
    memmove(set + 1, set, way * sizeof(void *));
    set[0] = entry;
    pthread_mutex_unlock(&passes->lock);
}

bool passes_find(struct passes *passes, struct slice token, struct slice project, struct pass *pass)
{
    struct entry **set = set_of(passes, token, project);
    pthread_mutex_lock(&passes->lock);
    size_t way = find_way(set, token, project);
    if (way < WAYS)
        *pass = set[way]->pass;
    pthread_mutex_unlock(&passes->lock);
    return way < WAYS && pass_holds(passes, pass);
}
