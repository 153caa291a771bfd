/* fake_replica.h: a model server on a Unix socket, which predicts each instance to be itself.
 *
 * An instance of "bad" gets a 400 that names its index, and one of "poison" makes it hang up.
 * These calls abort if they fail. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"

#define FAKE_REPLICA_CONNECTIONS 256

struct fake_replica {
    const char *name;
    struct path socket;

    atomic_bool is_sick;          /* it fails its probes */
    atomic_bool is_stuck;         /* predictions wait until this is false again */
    _Atomic(const char *) script; /* if set, it is the answer to a prediction, and then it closes */
    atomic_uint probes, calls, connections;

    int listener;
    atomic_bool is_dying;
    pthread_t acceptor;
    struct fake_connection {
        struct fake_replica *replica;
        int fd;
        pthread_t thread;
    } accepted[FAKE_REPLICA_CONNECTIONS];
};

/* Its socket, which has a path too long for a sockaddr_un, is not there until it is started. */
void fake_replica_init(struct fake_replica *replica, const char *name);
void fake_replica_start(struct fake_replica *replica);
void fake_replica_kill(struct fake_replica *replica); /* cuts every connection; may be repeated */
