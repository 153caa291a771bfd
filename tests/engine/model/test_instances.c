#include "engine/model/instances.h"

#include "base/rng.h"
#include "support/allocations.h"
#include "support/instances_oracle.h"
#include "support/sample_model.h"
#include "support/test.h"

#define PICK(rng, choices) ((choices)[rng_below(rng, COUNT_OF(choices))])

struct service {
    struct model *model;
    struct predictor *predictor;
    struct instance_scanner *scanner;
    struct buf request, answer;
    struct instance_counts counts;
};

static struct service service_of(struct model *model)
{
    struct err err;
    struct predictor *predictor = predictor_new(model, &err);
    assert_ok(predictor);
    return (struct service){model, predictor, instance_scanner_new(predictor), BUF_WITH_LIMIT(MIB),
                            BUF_WITH_LIMIT(MIB)};
}

static void service_fini(struct service *s)
{
    buf_fini(&s->request);
    buf_fini(&s->answer);
    instance_scanner_free(s->scanner);
    predictor_free(s->predictor);
    model_free(s->model);
}

/* Single quotes stand for double ones. */
static struct slice as_json(struct buf *text)
{
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == '\'')
            text->data[i] = '"';
    return buf_slice(text);
}

static bool send_body(struct service *s, const char *body, struct err *err)
{
    buf_clear(&s->request);
    buf_clear(&s->answer);
    buf_add(&s->request, slice_of(body));
    return instances_predict(s->scanner, as_json(&s->request), &s->answer, &s->counts, err);
}

static void add_number(struct buf *out, struct rng *rng)
{
    static const char *const odd[] = {"null", "''", "'NA'", "' 12.5'", "'\\u0034e1'", "-0", "1E2"};
    if (rng_below(rng, 4) == 0)
        buf_add(out, slice_of(PICK(rng, odd)));
    else
        buf_printf(out, "%.*g", 1 + (int)rng_below(rng, 17), 120 * rng_uniform(rng) - 10);
}

static void add_value(struct buf *out, struct rng *rng, const struct column *column)
{
    static const char *const words[] = {
        "'Rome'",
        "'OSLO'",
        "'S\\u00e3o Paulo'",
        "'Sa\\u0303o Paulo'",
        "7",
        "7.0",
        "'s1'",
        "'s40'",
        "'nowhere'",
        "null",
        "true",
    };
    static const char *const nestings[][5] = {
        {"[", ",", ",", ",", "]"},
        {"[[", ", ", "], [", ", ", "]]"},
    };
    if (column->kind == COLUMN_NUMBER) {
        add_number(out, rng);
    } else if (column->kind != COLUMN_TENSOR) {
        buf_add(out, slice_of(PICK(rng, words)));
    } else {
        const char *const *marks = PICK(rng, nestings);
        for (size_t i = 0; i < 4; i++) {
            buf_add(out, slice_of(marks[i]));
            add_number(out, rng);
        }
        buf_add(out, slice_of(marks[4]));
    }
}

static void add_object(struct buf *out, struct rng *rng, const struct schema *schema)
{
    uint32_t order[] = {0, 1, 2, 3, 4, 5, 6};
    rng_shuffle(rng, order, COUNT_OF(order));
    buf_add_char(out, '{');
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const struct column *column = &schema->columns[order[i]];
        if ((column->optional || !column_is_input(column)) && rng_below(rng, 3) == 0)
            continue;
        bool nested = column->optional && rng_below(rng, 2);
        buf_printf(out, "'%s' :", nested ? "home': {'rooms" : column->name.data);
        add_value(out, rng, column);
        buf_add(out, nested ? SLICE("},") : SLICE(",\n"));
    }
    buf_add(out, SLICE("'extra': [{'age': 'old'}]}"));
}

static void add_array(struct buf *out, struct rng *rng, const struct schema *schema)
{
    static const enum column_kind forms[] = {COLUMN_UNUSED, COLUMN_IGNORED, COLUMN_KIND_COUNT};
    enum column_kind form = PICK(rng, forms);
    for (size_t i = 0; i < schema->column_count; i++) {
        if (schema->columns[i].kind < form) {
            buf_add_char(out, i == 0 ? '[' : ',');
            add_value(out, rng, &schema->columns[i]);
        }
    }
    buf_add_char(out, ']');
}

static void make_request(struct service *s, struct rng *rng, size_t instances)
{
    buf_clear(&s->request);
    buf_add(&s->request, SLICE("{'parameters': {'instances': 1}, 'instances': ["));
    for (size_t i = 0; i < instances; i++) {
        if (i > 0)
            buf_add_char(&s->request, ',');
        (rng_below(rng, 2) ? add_object : add_array)(&s->request, rng, &s->model->schema);
    }
    buf_add(&s->request, SLICE("]}"));
    as_json(&s->request);
}

static bool is_answered_as_by_jansson(struct service *s)
{
    struct instances_verdict verdict =
        instances_oracle_judge(s->scanner, s->predictor, buf_slice(&s->request));
    if (verdict.disagreement)
        fail_with("%s: %s", verdict.disagreement, buf_string(&s->request));
    return verdict.answered;
}

static void test_agrees_with_jansson_on_sound_and_damaged_requests(void **state)
{
    static const char damage[] = "\",:[]{}-.09ex ";
    struct rng rng = {1};
    for (size_t classes = 0; classes <= 3; classes += 3) {
        struct service s = service_of(sample_model_new(ALGORITHM_WIDE_DEEP, classes, 1));
        for (int round = 0; round < 1000; round++) {
            make_request(&s, &rng, round == 0 ? 2 * s.predictor->max_rows + 1 : rng_below(&rng, 4));
            assert_true(is_answered_as_by_jansson(&s));
            for (int i = 0; i < 3; i++) {
                char *at = s.request.data + rng_below(&rng, s.request.size), before = *at;
                *at = PICK(&rng, damage);
                is_answered_as_by_jansson(&s);
                *at = before;
            }
        }
        service_fini(&s);
    }
}

#define SOUND "[30, 'Rome', 2, 1, 2, 3, 4, 's1']"

static void test_the_form_of_an_answer(void **state)
{
    struct err err;
    struct service s = service_of(sample_model_blank(ALGORITHM_MLP, 2));
    assert_ok(send_body(&s, "\ufeff{'instances': [" SOUND "]}", &err));
    assert_string_equal(buf_string(&s.answer),
                        "{\"predictions\":[{\"classes\":[\"c0\",\"c1\"],\"scores\":[0.5,0.5]}]}\n");
    assert_ok(send_body(&s, "{'instances': []}", &err));
    assert_string_equal(buf_string(&s.answer), "{\"predictions\":[]}\n");
    service_fini(&s);

    struct model *model = sample_model_blank(ALGORITHM_MLP, SAMPLE_REGRESSION);
    strset_add(&model->schema.label.classes.values, SLICE("a class that a regression ignores"));
    s = service_of(model);
    assert_ok(send_body(&s, "{'instances': [" SOUND "," SOUND "]}", &err));
    assert_string_equal(buf_string(&s.answer), "{\"predictions\":[{\"value\":5},{\"value\":5}]}\n");
    service_fini(&s);
}

static void test_a_refusal_names_the_instance_and_the_field(void **state)
{
    static const char *const cases[][2] = {
        {"", "must be a JSON object like"},
        {"{'rows': []}", "must be a JSON object like"},
        {"{'instances': {}}", "\"instances\" must be an array"},
        {"{'instances': [], 'instances': []}", "\"instances\" is given twice"},
        {"{'instances': [[1,]]}", "invalid JSON at byte 18: expected a value"},
        {"{'instances': [[NaN]]}", "send null"},
        {"{'instances': [" SOUND ", 3]}", "instances[1]: it must be an object or an array"},
        {"{'instances': [[1, 2]]}", "instances[0]: it has 2 value(s), but the model takes 9"},
        {"{'instances': [{'age': 1}]}", "instances[0]: field \"city\" is missing"},
        {"{'instances': [{'age': 1, 'age': 2}]}", "field \"age\" is given twice"},
        {"{'instances': [{'age': 'old'}]}", "field \"age\" must be a number: \"old\""},
        {"{'instances': [{'age': 1e300}]}", "field \"age\" is too large"},
        {"{'instances': [{'age': [1]}]}", "field \"age\" must be a single value"},
        {"{'instances': [{'pixels': 1}]}", "field \"pixels\" must be an array"},
        {"{'instances': [{'pixels': [1, 2, 3, 4, 5]}]}", "has 5 value(s), but needs 4"},
        {"{'instances': [[1, {}, 2, 1, 2, 3, 4, 's1']]}", "field \"city\" must not be an object"},
    };
    struct err err;
    struct service s = service_of(sample_model_new(ALGORITHM_LINEAR, 2, 1));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(send_body(&s, cases[i][0], &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        assert_ok(send_body(&s, "{'instances': [" SOUND "]}", &err));
    }
    service_fini(&s);
}

static void test_unseen_categories_are_counted_once(void **state)
{
    struct err err;
    struct service s = service_of(sample_model_new(ALGORITHM_BOOSTED_TREES, 2, 1));
    const char *body = "{'instances': [" SOUND ", [30, 'id', 'Lima', 0, 2, 1, 2, 3, 4, 's1']]}";
    assert_ok(send_body(&s, body, &err));
    assert_int_equal(s.counts.instances, 2);
    assert_int_equal(s.counts.unseen_categories, 1);
    service_fini(&s);
}

static void test_an_answer_has_a_limit(void **state)
{
    struct err err;
    struct service s = service_of(sample_model_new(ALGORITHM_LINEAR, 2, 1));
    s.answer.limit = 30;
    assert_fails(send_body(&s, "{'instances': [" SOUND "]}", &err), ERR_RESOURCE_EXHAUSTED,
                 "the answer is over the limit");
    service_fini(&s);
}

static void test_a_warm_scanner_allocates_nothing(void **state)
{
    struct err err;
    struct service s = service_of(sample_model_new(ALGORITHM_WIDE_DEEP, 3, 1));
    const char *body = "{'instances': [" SOUND
                       ", {'age': '3', 'city': 'Oslo', 'pixels': [1, 2, 3, 4], 'shop': 's2'}]}";
    assert_ok(send_body(&s, body, &err));
    size_t before = allocations_so_far();
    assert_ok(send_body(&s, body, &err));
    assert_int_equal(allocations_so_far(), before);
    service_fini(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_jansson_on_sound_and_damaged_requests),
        cmocka_unit_test(test_the_form_of_an_answer),
        cmocka_unit_test(test_a_refusal_names_the_instance_and_the_field),
        cmocka_unit_test(test_unseen_categories_are_counted_once),
        cmocka_unit_test(test_an_answer_has_a_limit),
        cmocka_unit_test(test_a_warm_scanner_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
