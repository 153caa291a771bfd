/* reader.h: scalars out of an event file that anyone may have written, and may still be writing.
 * It works on a window of the file, and allocates nothing. */
#pragma once
#include <stdint.h>

#include "base/err.h"
#include "base/slice.h"

#define EVENT_MAX_BYTES (4 * MIB) /* of a record that is read; a window needs no more */

enum record_kind {
    RECORD_WHOLE,
    RECORD_UNFINISHED, /* the window ends before it does */
    RECORD_TOO_LARGE,  /* it may reach past the window, and past the file's end */
    RECORD_DAMAGED,    /* up to the next record, or as far as there can be none */
};

struct record {
    enum record_kind kind;
    uint64_t size;      /* how far to move on; 0 for an unfinished one */
    struct slice bytes; /* of a whole one's event */
};

struct record events_next_record(struct slice window);

struct event {
    int64_t time_us, step;
    bool is_start;       /* the run begins again from this step */
    struct slice values; /* for events_take_scalar */
};

MUST_USE bool events_parse(struct slice bytes, struct event *event); /* false if it is no event */

struct event_scalar {
    struct slice tag; /* any bytes */
    double value;
    /* A tensor that does not say what it is. Some writers say so only with a tag's first value. */
    bool is_presumed;
};

/* The event's next scalar, if it has one. It passes over images, histograms and the like. */
bool events_take_scalar(struct event *event, struct event_scalar *scalar);
