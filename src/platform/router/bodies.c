#include "platform/router/bodies.h"

#include <stdint.h>

#include "base/json_scan.h"
#include "base/text.h"

#define REFUSAL_BYTES (16 * KIB) /* of which the message is sought */

static struct slice scan_value(struct json_scan *s)
{
    json_scan_peek(s);
    const char *begin = s->at;
    json_scan_skip(s);
    struct slice value = slice_between(begin, s->at);
    return slice_equal(value, SLICE("null")) ? (struct slice){0} : value;
}

/* After a problem, the count is the index of the element that has it. */
static struct elements scan_elements(struct json_scan *s)
{
    json_scan_enter(s);
    struct elements all = {{s->at}};
    for (; json_scan_element(s, all.count) && json_scan_skip(s); all.count++)
        all.text = slice_between(all.text.data, s->at);
    return all;
}

struct elements elements_take(struct elements *all, size_t count)
{
    struct buf strings = BUF_WITH_LIMIT(all->text.size);
    struct json_scan s = json_scan_start(all->text, &strings);
    for (size_t i = 0; i < count && json_scan_element(&s, i); i++)
        json_scan_skip(&s);
    struct elements first = {slice_between(all->text.data, s.at), count};
    const char *rest = json_scan_peek(&s) == ',' ? s.at + 1 : s.at;
    *all = (struct elements){slice_between(rest, s.end), all->count - count};
    buf_fini(&strings);
    return first;
}

static bool refuse_member(struct slice key, struct err *err)
{
    struct nearest nearest = {key};
    nearest_offer(&nearest, SLICE("instances"));
    nearest_offer(&nearest, SLICE("parameters"));
    err_format(err, ERR_INVALID_ARGUMENT,
               "predict takes \"instances\" and \"parameters\" but not \"%s\", while rawPredict "
               "takes any body",
               text_shown(key).text);
    nearest_suggest(&nearest, err);
    return false;
}

static bool scan_body_member(struct json_scan *s, struct slice key, struct predict_body *body,
                             struct err *err)
{
    if (slice_equal(key, SLICE("instances"))) {
        if (body->instances.text.data || json_scan_peek(s) != '[')
            return err_set(err, ERR_INVALID_ARGUMENT, "\"instances\" must be one array");
        body->instances = scan_elements(s);
    } else if (slice_equal(key, SLICE("parameters"))) {
        body->parameters = scan_value(s);
    } else if (slice_equal(key, SLICE("labels")) || slice_equal(key, SLICE("endpoint"))) {
        body->has_more = true;
        json_scan_skip(s);
    } else {
        return refuse_member(key, err);
    }
    return true;
}

static bool scan_body(struct json_scan *s, struct predict_body *body, struct err *err)
{
    if (json_scan_peek(s) != '{')
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the body must be a JSON object like {\"instances\": [...]}");
    json_scan_enter(s);
    struct slice key;
    for (size_t i = 0; json_scan_member(s, i, &key); i++)
        if (!scan_body_member(s, key, body, err))
            return false;
    if (!json_scan_finish(s))
        return err_set(err, ERR_INVALID_ARGUMENT, "the body is not JSON: at byte %td, %s",
                       s->at - s->begin, s->problem);
    return body->instances.count > 0 ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"instances\" must hold at least one instance");
}

bool predict_body_read(struct slice text, struct predict_body *body, struct err *err)
{
    *body = (struct predict_body){0};
    struct buf strings = BUF_WITH_LIMIT(text.size);
    struct json_scan s = json_scan_start(text, &strings);
    bool ok = scan_body(&s, body, err);
    buf_fini(&strings);
    return ok;
}

void predict_body_open(struct buf *out)
{
    buf_add(out, SLICE("{\"instances\":["));
}

void predict_body_close(struct buf *out, struct slice parameters)
{
    buf_add(out, parameters.size ? SLICE("],\"parameters\":") : SLICE("]"));
    buf_add(out, parameters);
    buf_add_char(out, '}');
}

static bool is_at_non_number(const struct json_scan *s)
{
    struct slice rest = slice_between(s->at, s->end);
    slice_take_prefix(&rest, SLICE("-"));
    return slice_starts_with(rest, SLICE("NaN")) || slice_starts_with(rest, SLICE("Infinity"));
}

static bool scan_answer(struct json_scan *s, struct predict_answer *answer, struct err *err)
{
    struct slice key;
    bool is_object = json_scan_peek(s) == '{' && json_scan_enter(s);
    for (size_t i = 0; is_object && json_scan_member(s, i, &key); i++) {
        if (slice_equal(key, SLICE("metadata"))) {
            answer->metadata = scan_value(s);
        } else if (!slice_equal(key, SLICE("predictions")) || json_scan_peek(s) != '[') {
            json_scan_skip(s);
        } else {
            answer->predictions = scan_elements(s);
            if (s->problem && is_at_non_number(s))
                return err_set(err, ERR_INTERNAL,
                               "predictions[%zu] holds NaN or Infinity, which JSON cannot carry",
                               answer->predictions.count);
        }
    }
    if (is_object && !json_scan_finish(s))
        return err_set(err, ERR_INTERNAL, "its answer is not JSON: at byte %td, %s",
                       s->at - s->begin, s->problem);
    return answer->predictions.text.data ||
           err_set(err, ERR_INTERNAL,
                   "its answer is not like {\"predictions\": [...]}, so only rawPredict can carry "
                   "it: %s",
                   text_shown(slice_between(s->begin, s->end)).text);
}

bool predict_answer_read(struct slice text, struct predict_answer *answer, struct err *err)
{
    *answer = (struct predict_answer){0};
    struct buf strings = BUF_WITH_LIMIT(text.size);
    struct json_scan s = json_scan_start(text, &strings);
    bool ok = scan_answer(&s, answer, err);
    buf_fini(&strings);
    return ok;
}

/* Google's {"error": {"message": ...}}, Flask's usual {"error": ...} or FastAPI's {"detail": ...}.
 */
static bool scan_message(struct json_scan *s, struct slice *message)
{
    struct json_scalar scalar;
    char c = json_scan_peek(s);
    if (c == '"' && json_scan_scalar(s, &scalar)) {
        *message = scalar.text;
        return true;
    }
    struct slice key;
    bool is_object = c == '{' && json_scan_enter(s);
    for (size_t i = 0; is_object && json_scan_member(s, i, &key); i++) {
        if (slice_is_word(key, "error") || slice_is_word(key, "message") ||
            slice_is_word(key, "detail"))
            return scan_message(s, message);
        json_scan_skip(s);
    }
    return false;
}

static enum err_code code_of(unsigned status)
{
    switch (status) {
    case 400:
    case 413:
    case 415:
    case 422:
        return ERR_INVALID_ARGUMENT;
    case 429:
        return ERR_RESOURCE_EXHAUSTED;
    case 503:
        return ERR_UNAVAILABLE;
    case 504:
        return ERR_DEADLINE_EXCEEDED;
    default:
        return status / 100 == 4 ? ERR_FAILED_PRECONDITION : ERR_INTERNAL;
    }
}

unsigned predict_refusal_read(unsigned status, struct slice text, struct err *err)
{
    text.size = MIN(text.size, REFUSAL_BYTES);
    struct buf strings = BUF_WITH_LIMIT(REFUSAL_BYTES), shown = BUF_WITH_LIMIT(8 * REFUSAL_BYTES);
    struct json_scan s = json_scan_start(text, &strings);
    scan_message(&s, &text);
    text_add_printable(&shown, slice_trim(text));
    err_format(err, code_of(status), "the model answered %u%s%s", status, shown.size ? ": " : "",
               buf_string(&shown));
    buf_fini(&strings);
    buf_fini(&shown);
    return err_http_status(err->code);
}
