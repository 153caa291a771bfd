/* aws.h: where S3 is, who we are there, and what it has told us of its regions and its clock.
 * Threads: any. */
#pragma once
#include "storage/s3/credentials.h"

struct aws;

struct aws *aws_new(char *const *variables); /* which are borrowed */
void aws_free(struct aws *aws);

/* Reads the settings once, and fills in the route of the store's client. The rest need this first.
 */
MUST_USE bool aws_prepare(struct aws *aws, struct store *s, struct http_client_settings *route,
                          struct err *err);

struct aws_address {
    char region[64];
    const char *scheme; /* with its "://" */
    char host[600];
    char root[600]; /* the path to the bucket, with no slash at the end */
};

/* An empty `bucket` gives the service's own. */
void aws_find_address(struct aws *aws, struct slice bucket, struct aws_address *address);
/* Says false if that is no region's name. */
bool aws_learn_region(struct aws *aws, struct slice bucket, struct slice region);

int64_t aws_time_us(const struct aws *aws); /* by the service's clock */
void aws_learn_time(struct aws *aws, int64_t time_us);

/* Renews them if they are about to run out. */
MUST_USE bool aws_get_credentials(struct aws *aws, const struct store *s,
                                  struct aws_credentials *out, struct err *err);
/* After a refusal: the next call looks for them afresh. */
void aws_forget_credentials(struct aws *aws, const struct aws_credentials *refused);

bool aws_checks_downloads(const struct aws *aws);
