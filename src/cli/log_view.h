/* log_view.h: printing the log of a job or of a deployed model. */
#pragma once
#include "cli/remote.h"

struct log_view {
    FILE *out;
    const char *filter; /* in Logging's language; may be NULL */
    size_t tail;        /* start with only this many lines; 0 for all */
    bool follow;        /* go on until the job ends */
    bool until_signal;  /* or until a stop is requested (base/stop.h), and then fail */
    bool timestamps;
    json_t *collected;  /* if not NULL, an array that takes the entries instead of `out` */
    char last_id[64];   /* of the newest entry so far; printing again goes on from there */
    const char *source; /* if not NULL, each line starts with it, in brackets */
};

/* One query of a log, and how to show what it finds. */
struct log_query {
    struct remote *remote;
    struct log_view *view;
    const char *project;
    const char *subject; /* a filter that says whose lines they are */
    bool has_replicas;   /* so each line says which wrote it */
};

/* Shows what has been logged since the last time. */
MUST_USE bool log_query_show(const struct log_query *q, struct err *err);
