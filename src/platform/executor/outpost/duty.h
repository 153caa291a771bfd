/* duty.h: the thread of an outpost that runs its replicas, with a local executor of its own.
 *
 * It prepares the node, starts them, and watches them. It may take its time over any of that, since
 * the outpost's main thread keeps the link alive, and only reads what this one has published. */
#pragma once
#include "platform/executor/outpost/camp.h"
#include "platform/executor/outpost/carrier.h"

struct duty;

/* Takes the `plan` message. Fails only if that cannot be understood. `news_fd` is an eventfd, which
 * is written whenever a status or a log may have changed. */
MUST_USE struct duty *duty_start(json_t *orders, struct camp *camp, struct carrier *carrier,
                                 int news_fd, struct err *err);
void duty_free(struct duty *d); /* accepts NULL; it is camp_fini that ends the replicas */

/* The rest is for the main thread. */

const char *duty_project(const struct duty *d);
size_t duty_replica_count(const struct duty *d);
const char *duty_replica_name(const struct duty *d, size_t replica);
struct path duty_file(const struct duty *d, size_t replica, const char *suffix);

struct replica_status duty_status(struct duty *d, size_t replica);
json_t *duty_use(struct duty *d); /* a new object, from each replica's name to {"cpu", "gpus"} */
struct path duty_socket(struct duty *d, const char *replica); /* empty until it has started */

void duty_stop(struct duty *d, double grace_seconds);
void duty_evict(struct duty *d); /* a stop with the plan's grace */
