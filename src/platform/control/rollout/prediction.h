/* prediction.h: one prediction of any model, read as numbers or as a single answer. */
#pragma once
#include "base/json.h"

#define PREDICTION_MAX_NUMBERS 4096 /* the rest are left out */

/* The "predictions" in the body of a response, as a new array; or NULL unless there are `count`. */
json_t *predictions_parse(struct slice response, size_t count);

/* An output is a member of the prediction, or all of one that is no object. A part is one number of
 * an output: a class's score, an element, or 1 for the label that was given. */
typedef void part_visitor(void *context, struct slice output, struct slice part, double value);
void prediction_visit(const json_t *prediction, part_visitor *visit, void *context);

struct answer {
    enum { ANSWER_NONE, ANSWER_CLASS, ANSWER_NUMBER } kind;
    struct slice text; /* points into the prediction; empty for a bare number */
    double number;     /* NAN for a word */
};

/* The best class, the label or the value. Bare scores give the index of the highest. */
struct answer answer_of_prediction(const json_t *prediction);
/* Whether they name one class: 1, 1.0, "1" and true all do. */
bool answers_agree(const struct answer *a, const struct answer *b);
