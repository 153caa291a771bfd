/* Answers the questions that were not quick (question.h), in order for each study. */
#include "platform/control/chores.h"
#include "platform/control/operation.h"
#include "platform/control/tuning/question.h"

struct ticket {
    int64_t id; /* 0 if no question waits */
    struct path operation;
    struct question question;
};

static bool load_first(struct txn *t, const char *study, struct ticket *e, struct err *err)
{
    struct cursor c = sql_query(
        t, "SELECT id, operation, request FROM study_questions WHERE study = ? ORDER BY id LIMIT 1",
        sql_text(study));
    if (!cursor_next(&c))
        return true;
    *e = (struct ticket){cursor_int(&c, 0), path_format("%s", cursor_text(&c, 1))};
    if (operation_is_cancelling(t, e->operation.text))
        return err_set(err, ERR_CANCELLED, "the operation was cancelled");
    return question_begin(t, study, cursor_new_json(&c, 2), &e->question, err) &&
           question_load(t, &e->question, err);
}

/* `failure` is NULL if the question has been thought through. */
static bool conclude(struct db *db, const struct ticket *e, const struct err *failure,
                     struct err *err)
{
    struct txn *t = db_begin_write(db);
    sql_run(t, "DELETE FROM study_questions WHERE id = ?", sql_int(e->id));
    if (failure)
        return db_end(t, operation_fail(t, e->operation.text, failure->code, failure->message, err),
                      err);
    json_t *response = question_answer(t, &e->question, err);
    return db_end(t, response && operation_succeed(t, e->operation.text, response, err), err);
}

/* The control loop starts it again for as long as questions wait. */
static bool answer_first(const struct yard *yard, const char *study, const atomic_bool *is_stopping,
                         struct err *err)
{
    struct db *db = yard->site.db;
    struct ticket e = {0};
    struct txn *t = db_begin_read(db);
    bool ok = db_end(t, load_first(t, study, &e, err), err) &&
              (!e.id || (question_think(&e.question, err) && conclude(db, &e, NULL, err)));
    if (!ok && err->code != ERR_RESOURCE_EXHAUSTED && err->code != ERR_INTERNAL) {
        const struct err failure = *err;
        ok = failure.code == ERR_ABORTED || conclude(db, &e, &failure, err);
    }
    question_fini(&e.question);
    return ok;
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c =
        sql_query(t, "SELECT study FROM study_questions GROUP BY study ORDER BY min(id)");
    while (cursor_next(&c))
        chores_start(yard->chores, answer_first, cursor_text(&c, 0));
    return db_end(t, true, err);
}

const struct reconciler vizier_reconciler = {"the questions of studies", step};
