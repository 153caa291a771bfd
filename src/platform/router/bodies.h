/* bodies.h: the JSON of a prediction and of its answer, checked and cut up without building a tree.
 * Values stay the text that they came as, so a 64-bit integer is never rounded. Parsing only. */
#pragma once
#include "base/buf.h"

/* Elements of an array, with the commas between them and without its brackets. */
struct elements {
    struct slice text;
    size_t count;
};

/* Removes the first `count`, and returns them. */
struct elements elements_take(struct elements *all, size_t count);

struct predict_body {
    struct elements instances;
    struct slice parameters; /* empty if there are none */
    bool has_more;           /* members that are not for the model */
};

/* Fails with INVALID_ARGUMENT. */
MUST_USE bool predict_body_read(struct slice text, struct predict_body *body, struct err *err);
/* A body is written as its opening, its instances and its closing. */
void predict_body_open(struct buf *out);
void predict_body_close(struct buf *out, struct slice parameters);

struct predict_answer {
    struct elements predictions;
    struct slice metadata; /* empty if there is none */
};

/* Fails with INTERNAL. */
MUST_USE bool predict_answer_read(struct slice text, struct predict_answer *answer,
                                  struct err *err);

/* What a model meant by an answer whose status is not a success. Returns the HTTP status for the
 * caller, who must not take the model's 401 or 404 for ours. */
unsigned predict_refusal_read(unsigned status, struct slice text, struct err *err);
