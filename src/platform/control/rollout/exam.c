#include "platform/control/rollout/exam.h"

#include <poll.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "platform/control/rollout/accuracy.h"
#include "platform/control/rollout/prediction.h"
#include "platform/control/rollout/record.h"
#include "platform/control/yard.h"
#include "platform/router/router.h"

#define KEY_PREFIX "rollout "
#define BATCH_ROWS 32
#define HOPELESS_ROWS 64 /* with no answer to any, after which the rest are not sent */
#define MAX_ANSWER_BYTES (16 * MIB)
#define TRIES 5
#define PAUSE_TICKS 50
#define TICK_MS 20

/* How a row becomes an instance. The old version shows which its callers use. */
enum form { FORM_OBJECT, FORM_ARRAY, FORM_VALUE, FORM_COUNT };

struct exam {
    struct router *router;
    const atomic_bool *is_stopping;
    struct rollout rollout;
    struct labelled labelled;
    enum form form;

    json_t *predictions[SIDES];
    size_t answered[SIDES];
    struct shown refusals[SIDES]; /* the first of each */
};

struct exam_key exam_key(int64_t rollout_id)
{
    struct exam_key key;
    snprintf(key.text, sizeof key.text, KEY_PREFIX "%lld", (long long)rollout_id);
    return key;
}

static json_t *new_instance(const struct exam *e, json_t *row)
{
    if (e->form != FORM_OBJECT)
        return json_incref(e->form == FORM_ARRAY ? row : json_array_get(row, 0));
    json_t *object = json_object();
    for (size_t i = 0; i < json_array_size(row); i++)
        json_object_set(object, json_string_value(json_array_get(e->labelled.columns, i)),
                        json_array_get(row, i));
    return object;
}

static char *new_request(const struct exam *e, size_t first, size_t count)
{
    json_t *instances = json_array(), *body = json_pack("{so}", "instances", instances);
    for (size_t i = first; i < first + count; i++)
        json_array_append_new(instances, new_instance(e, json_array_get(e->labelled.rows, i)));
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    return text ? text : mem_copy_string("");
}

/* A replica may be starting again, as after a restart of the server. */
static bool ask_patiently(struct exam *e, enum side side, const char *request, unsigned *status,
                          struct buf *response, struct err *err)
{
    for (int tries = 1; !*e->is_stopping; tries++) {
        buf_clear(response);
        if (router_ask(e->router, e->rollout.endpoint, e->rollout.sides[side].id, slice_of(request),
                       status, response, err))
            return true;
        if (tries == TRIES)
            return false;
        for (int i = 0; i < PAUSE_TICKS && !*e->is_stopping; i++)
            poll(NULL, 0, TICK_MS);
    }
    return err_set(err, ERR_CANCELLED, "it was stopped");
}

/* Appends a prediction or null for each row. One bad row spoils its batch, so the rows of a refused
 * batch are sent again one by one. */
static bool predict(struct exam *e, enum side side, size_t first, size_t count, struct err *err)
{
    char *request = new_request(e, first, count);
    struct buf response = BUF_WITH_LIMIT(MAX_ANSWER_BYTES);
    unsigned status = 0;
    bool ok = ask_patiently(e, side, request, &status, &response, err);
    json_t *predictions =
        ok && status == 200 ? predictions_parse(buf_slice(&response), count) : NULL;
    if (ok && !predictions && count == 1 && !*e->refusals[side].text)
        e->refusals[side] = text_shown(slice_trim(buf_slice(&response)));
    free(request);
    buf_fini(&response);

    if (predictions) {
        json_array_extend(e->predictions[side], predictions);
        e->answered[side] += count;
    } else if (count == 1) {
        json_array_append_new(e->predictions[side], json_null());
    } else {
        for (size_t i = 0; ok && i < count; i++)
            ok = predict(e, side, first + i, 1, err);
    }
    json_decref(predictions);
    return ok;
}

static bool predict_all(struct exam *e, enum side side, struct err *err)
{
    size_t count = json_array_size(e->labelled.rows);
    json_array_clear(e->predictions[side]);
    for (size_t at = 0; at < count && (e->answered[side] || at < HOPELESS_ROWS); at += BATCH_ROWS)
        if (!predict(e, side, at, MIN(count - at, BATCH_ROWS), err))
            return false;
    return true;
}

static struct finding examine(struct exam *e)
{
    struct err err;
    enum form end = json_array_size(e->labelled.columns) == 1 ? FORM_COUNT : FORM_VALUE;
    for (enum form form = 0; form < end && !e->answered[SIDE_OLD]; form++) {
        e->form = form;
        if (!predict_all(e, SIDE_OLD, &err))
            return finding_of(STANDING_UNKNOWN, "the old version did not answer: %s", err.message);
    }
    if (!e->answered[SIDE_OLD])
        return finding_of(STANDING_UNKNOWN, "the old version refused the rows: %s",
                          e->refusals[SIDE_OLD].text);
    if (!predict_all(e, SIDE_NEW, &err))
        return finding_of(STANDING_WORSE, "the new version did not answer the labelled rows: %s",
                          err.message);
    if (!e->answered[SIDE_NEW])
        return finding_of(STANDING_WORSE,
                          "the new version refused the labelled rows, which the old one took: %s",
                          e->refusals[SIDE_NEW].text);
    return accuracy_judge(e->labelled.labels, e->predictions[SIDE_OLD], e->predictions[SIDE_NEW],
                          &e->rollout.plan.standards);
}

static bool awaits_exam(struct txn *t, int64_t id, struct rollout *r)
{
    return rollout_find(t, id, r) && r->phase == ROLLOUT_EXAMINING &&
           !*r->findings[CHECK_ACCURACY].text;
}

static bool sit(const struct yard *yard, struct exam *e, struct err *err)
{
    struct finding finding = examine(e);
    if (*e->is_stopping)
        return true;
    struct txn *t = db_begin_write(yard->site.db);
    if (awaits_exam(t, e->rollout.id, &e->rollout)) {
        e->rollout.findings[CHECK_ACCURACY] = finding;
        rollout_save(t, &e->rollout);
    }
    return db_end(t, true, err);
}

bool exam_run(const struct yard *yard, const char *key, const atomic_bool *is_stopping,
              struct err *err)
{
    struct exam e = {yard->site.router, is_stopping, .predictions = {json_array(), json_array()}};
    int64_t id = strtoll(key + strlen(KEY_PREFIX), NULL, 10);
    struct txn *t = db_begin_read(yard->site.db);
    json_t *rows = awaits_exam(t, id, &e.rollout) ? rollout_new_rows(t, &e.rollout) : NULL;
    bool ok = db_end(t, true, err) &&
              (!rows || (labelled_read(rows, &e.labelled, err) && sit(yard, &e, err)));
    json_decref(rows);
    json_decref(e.predictions[SIDE_OLD]);
    json_decref(e.predictions[SIDE_NEW]);
    return ok;
}
