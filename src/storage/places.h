/* places.h: the inside of services.h, for the store and its drivers. */
#pragma once
#include "storage/driver.h"
#include "storage/gcs/google.h"
#include "storage/s3/aws.h"

enum place { PLACE_FOLDER, PLACE_SERVER, PLACE_GOOGLE, PLACE_S3 };

/* `name` may be a scheme alone. */
enum place place_of_name(const struct store *s, const char *name);

struct place_link {
    enum place place;
    const struct driver *driver;
    struct store store; /* for that driver */
};

/* Close it only if this succeeds. */
MUST_USE bool place_connect(struct place_link *c, const struct store *s, const char *name,
                            struct err *err);
void place_disconnect(struct place_link *c);

struct google *services_google(struct services *services);
struct aws *services_aws(struct services *services);
double
services_silence_seconds(const struct services *services); /* after which a try has stalled */
