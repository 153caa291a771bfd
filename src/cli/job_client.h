/* job_client.h: the requests about jobs that several commands make. */
#pragma once
#include "cli/remote.h"

const char *job_id(const json_t *job);    /* the last part of its name */
const char *job_state(const json_t *job); /* such as RUNNING */
bool job_has_ended(const json_t *job);

/* These return new JSON. A region of "-" is every region. */
MUST_USE json_t *job_client_get(struct remote *r, const char *id_or_name, struct err *err);
MUST_USE json_t *job_client_list(struct remote *r, const char *region, const char *filter,
                                 size_t most, struct err *err); /* an array, newest first */
/* What we know beyond Google's fields: its attempts, exit code and packages. */
MUST_USE json_t *job_client_details(struct remote *r, const json_t *job, struct err *err);

struct log_view {
    FILE *out;
    const char *filter; /* in Logging's language; may be NULL */
    size_t tail;        /* start with only this many lines; 0 for all */
    bool follow;        /* go on until the job ends */
    bool until_signal;  /* or until a stop is requested (base/stop.h), and then fail */
    bool timestamps;
    json_t *collected; /* if not NULL, an array that takes the entries instead of `out` */
    char last_id[64];  /* of the newest entry so far; printing again goes on from there */
};

MUST_USE bool job_client_print_log(struct remote *r, const json_t *job, struct log_view *view,
                                   struct err *err);

/* Follows the log to the job's end, and returns the job as it then is. A signal cancels the job. */
MUST_USE json_t *job_client_attend(struct remote *r, const json_t *job, FILE *out, struct err *err);
