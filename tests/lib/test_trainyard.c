/* The public C library. Threads share its models, so this runs under ThreadSanitizer too. */
#include <math.h>
#include <pthread.h>

#include "cli/command.h"
#include "support/scratch.h"
#include "support/test.h"
#include "trainyard.h"

#define MANY_ROWS 1000 /* more than a predictor takes at once */

/* A thing is heavy if its size passes 50, or 20 if its grade is 007. */
static int train_model(void **state)
{
    struct buf csv = BUF_WITH_LIMIT(MIB);
    buf_printf(&csv, "size,grade,kind\n");
    for (int i = 0; i < 600; i++)
        buf_printf(&csv, "%d,%s,%s\n", i % 100, i % 3 ? "7" : "007",
                   i % 100 > (i % 3 ? 50 : 20) ? "heavy" : "light");
    struct path data = scratch_file("things.csv", buf_slice(&csv)), out = scratch_path("model");
    buf_fini(&csv);
    char *arguments[] = {data.text,       "--out",           out.text,
                         "--target=kind", "--algorithm=mlp", "--threads=1"};
    require(train_command.run(COUNT_OF(arguments), arguments) == EXIT_DONE);
    require(*state = trainyard_model_open(out.text, NULL));
    return 0;
}

static int close_model(void **state)
{
    trainyard_model_close(*state);
    return 0;
}

static void a_model_describes_itself(void **state)
{
    const trainyard_model *model = *state;
    assert_int_equal(trainyard_input_count(model), 2);
    assert_int_equal(trainyard_row_width(model), 2);
    assert_string_equal(trainyard_input_name(model, 1), "grade");
    assert_false(trainyard_input_is_category(model, 0));
    assert_true(trainyard_input_is_category(model, 1));
    assert_null(trainyard_input_name(model, 2));
    assert_int_equal(trainyard_input_width(model, 2), 0);
    assert_int_equal(trainyard_output_width(model), 2);
    assert_string_equal(trainyard_class_name(model, 0), "heavy");
    assert_null(trainyard_class_name(model, 2));
}

static void text_numbers_and_json_agree(void **state)
{
    trainyard_predictor *predictor = trainyard_predictor_new(*state, NULL);
    double from_text[6], from_numbers[4];
    const char *texts[] = {"35", "7", NULL, "", "35", "007"};
    require(trainyard_predict_text(predictor, texts, 3, from_text, NULL));
    require(
        trainyard_predict_numbers(predictor, (double[]){35, 7, NAN, NAN}, 2, from_numbers, NULL));
    for (size_t i = 0; i < 4; i++)
        assert_true(from_text[i] == from_numbers[i]);
    assert_true(from_text[0] < 0.2 && from_text[4] > 0.8);

    struct slice request = SLICE("{\"instances\": [{\"grade\": \"007\", \"size\": 35}]}");
    json_t *answer =
        json_loads(trainyard_predict_json(predictor, request.data, request.size, NULL), 0, NULL);
    double score;
    require(json_unpack(answer, "{s[{s[F]}]}", "predictions", "scores", &score) == 0);
    assert_true(fabs(score - from_text[4]) < 1e-8);
    json_decref(answer);
    trainyard_predictor_free(predictor);
}

static void errors_give_the_cause_and_the_place(void **state)
{
    trainyard_error error;
    assert_null(trainyard_model_open(scratch_path("absent").text, &error));
    assert_int_equal(error.code, ERR_NOT_FOUND);

    trainyard_predictor *predictor = trainyard_predictor_new(*state, NULL);
    double outputs[4];
    const char *texts[] = {"1", "7", "big", "7"};
    assert_false(trainyard_predict_text(predictor, texts, 2, outputs, &error));
    assert_string_equal(error.message, "row 1: \"size\" must be a number, but is: big");
    assert_false(trainyard_predict_numbers(predictor, (double[]){INFINITY, 7}, 1, outputs, &error));
    assert_int_equal(error.code, ERR_INVALID_ARGUMENT);
    assert_false(trainyard_predict_text(predictor, NULL, 1, outputs, NULL));
    assert_null(trainyard_predict_json(predictor, "{", 1, &error));
    assert_true(trainyard_predict_text(predictor, texts, 1, outputs, &error));
    trainyard_predictor_free(predictor);
}

struct work {
    const trainyard_model *model;
    size_t rows_at_once;
    double outputs[MANY_ROWS][2];
    bool ok;
};

static void *predict_many(void *argument)
{
    struct work *work = argument;
    double values[MANY_ROWS][2];
    for (size_t i = 0; i < MANY_ROWS; i++) {
        values[i][0] = (double)i / 10;
        values[i][1] = 7;
    }
    trainyard_predictor *predictor = trainyard_predictor_new(work->model, NULL);
    work->ok = predictor != NULL;
    for (size_t i = 0; work->ok && i < MANY_ROWS; i += work->rows_at_once)
        work->ok = trainyard_predict_numbers(predictor, values[i], work->rows_at_once,
                                             work->outputs[i], NULL);
    trainyard_predictor_free(predictor);
    return NULL;
}

static void threads_share_a_model_and_batches_change_nothing(void **state)
{
    struct work together = {*state, MANY_ROWS}, singly = {*state, 1};
    pthread_t thread;
    require(pthread_create(&thread, NULL, predict_many, &together) == 0);
    predict_many(&singly);
    require(pthread_join(thread, NULL) == 0 && together.ok && singly.ok);
    for (size_t i = 0; i < MANY_ROWS; i++)
        assert_true(together.outputs[i][0] == singly.outputs[i][0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_describes_itself),
        cmocka_unit_test(text_numbers_and_json_agree),
        cmocka_unit_test(errors_give_the_cause_and_the_place),
        cmocka_unit_test(threads_share_a_model_and_batches_change_nothing),
    };
    return cmocka_run_group_tests(tests, train_model, close_model);
}
