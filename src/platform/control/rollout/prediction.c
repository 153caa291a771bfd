#include "platform/control/rollout/prediction.h"

#include <math.h>

#include "base/number.h"

#define MAX_DEPTH 8
#define MAX_PART_BYTES 256

json_t *predictions_parse(struct slice response, size_t count)
{
    json_t *body = json_loadb(response.data, response.size, JSON_DECODE_INT_AS_REAL, NULL);
    json_t *predictions = json_object_get(body, "predictions");
    bool is_whole = json_is_array(predictions) && json_array_size(predictions) == count;
    predictions = is_whole ? json_incref(predictions) : NULL;
    json_decref(body);
    return predictions;
}

/* As AutoML gives them for tables, and for images and text. */
static bool find_scores(const json_t *prediction, const json_t **classes, const json_t **scores)
{
    static const char *const names[][2] = {{"classes", "scores"}, {"displayNames", "confidences"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *classes = json_object_get(prediction, names[i][0]);
        *scores = json_object_get(prediction, names[i][1]);
        if (json_array_size(*scores) && json_array_size(*scores) == json_array_size(*classes))
            return true;
    }
    return false;
}

struct walk {
    part_visitor *visit;
    void *context;
    struct slice output;
    struct buf part;
    size_t count;
};

static void emit(struct walk *w, double value)
{
    w->count++;
    w->visit(w->context, w->output, buf_slice(&w->part), value);
}

static void extend(struct walk *w, size_t stem, struct slice name)
{
    w->part.size = stem;
    buf_add(&w->part, (struct slice){name.data, MIN(name.size, MAX_PART_BYTES)});
    buf_add_char(&w->part, '/');
}

static void walk(struct walk *w, const json_t *value, int depth)
{
    size_t stem = w->part.size;
    if (depth > MAX_DEPTH || w->count >= PREDICTION_MAX_NUMBERS)
        return;
    if (json_is_number(value) || json_is_boolean(value))
        emit(w, json_number_value(value) + json_is_true(value));
    if (json_is_string(value)) {
        extend(w, stem, json_slice(value));
        emit(w, 1);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        extend(w, stem, slice_of(number_format((double)i, 9).text));
        walk(w, json_array_get(value, i), depth + 1);
    }
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)value, name, member) {
        extend(w, stem, slice_of(name));
        walk(w, member, depth + 1);
    }
    w->part.size = stem;
}

void prediction_visit(const json_t *prediction, part_visitor *visit, void *context)
{
    struct walk w = {visit, context, SLICE("value"), BUF_WITH_LIMIT(MIB)};
    const json_t *classes, *scores;
    if (find_scores(prediction, &classes, &scores)) {
        w.output = SLICE("scores");
        for (size_t i = 0; i < json_array_size(scores); i++) {
            const json_t *class = json_array_get(classes, i);
            struct number_text number = number_format(json_number_value(class), 15);
            extend(&w, 0, json_is_string(class) ? json_slice(class) : slice_of(number.text));
            walk(&w, json_array_get(scores, i), 0);
        }
    } else if (json_is_object(prediction)) {
        const char *name;
        json_t *member;
        json_object_foreach((json_t *)prediction, name, member) {
            w.output = slice_of(name);
            walk(&w, member, 0);
        }
    } else {
        walk(&w, prediction, 0);
    }
    buf_fini(&w.part);
}

static struct answer answer_of_scalar(const json_t *value)
{
    if (json_is_number(value))
        return (struct answer){ANSWER_NUMBER, .number = json_number_value(value)};
    if (json_is_boolean(value))
        return (struct answer){ANSWER_CLASS, .number = json_is_true(value)};
    struct answer answer = {json_is_string(value) ? ANSWER_CLASS : ANSWER_NONE,
                            slice_trim(json_slice(value))};
    if (slice_is_word(answer.text, "true") || slice_is_word(answer.text, "false"))
        answer.number = slice_is_word(answer.text, "true");
    else if (!number_parse(answer.text, &answer.number))
        answer.number = NAN;
    return answer;
}

static size_t index_of_highest(const json_t *scores)
{
    size_t best = 0;
    for (size_t i = 1; i < json_array_size(scores); i++)
        if (json_number_value(json_array_get(scores, i)) >
            json_number_value(json_array_get(scores, best)))
            best = i;
    return best;
}

/* The member that holds the answer, or NULL. */
static const json_t *main_member(const json_t *object)
{
    static const char *const names[] = {"value", "prediction", "label", "class"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(object, names[i]))
            return json_object_get(object, names[i]);
    return json_object_size(object) == 1
               ? json_object_iter_value(json_object_iter((json_t *)object))
               : NULL;
}

struct answer answer_of_prediction(const json_t *prediction)
{
    const json_t *classes, *scores;
    if (find_scores(prediction, &classes, &scores)) {
        struct answer best = answer_of_scalar(json_array_get(classes, index_of_highest(scores)));
        best.kind = best.kind == ANSWER_NONE ? ANSWER_NONE : ANSWER_CLASS;
        return best;
    }
    if (json_is_object(prediction))
        return answer_of_prediction(main_member(prediction));
    if (json_array_size(prediction) == 1)
        return answer_of_prediction(json_array_get(prediction, 0));
    if (json_is_number(json_array_get(prediction, 0)))
        return (struct answer){ANSWER_CLASS, .number = (double)index_of_highest(prediction)};
    return answer_of_scalar(prediction);
}

bool answers_agree(const struct answer *a, const struct answer *b)
{
    if (a->kind == ANSWER_NONE || b->kind == ANSWER_NONE)
        return false;
    return a->number == b->number || (a->text.size && slice_equal(a->text, b->text));
}
