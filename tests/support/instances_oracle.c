#include "support/instances_oracle.h"

#include <math.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "engine/data/encode.h"

#define JANSSON_FLAGS (JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES)

struct reading {
    const struct schema *schema;
    struct row row;
    bool *given;
    struct buf name, scratch;
};

static bool is_container(const json_t *value)
{
    return json_is_array(value) || json_is_object(value);
}

static bool store(struct reading *r, const struct column *column, size_t element,
                  const json_t *value)
{
    char spelling[32];
    struct json_scalar scalar = {SCALAR_NULL};
    if (json_is_string(value)) {
        scalar = (struct json_scalar){SCALAR_STRING, json_slice(value)};
    } else if (json_is_boolean(value)) {
        scalar =
            (struct json_scalar){SCALAR_BOOLEAN, slice_of(json_is_true(value) ? "true" : "false")};
    } else if (json_is_number(value)) {
        snprintf(spelling, sizeof spelling, "%.17g", json_number_value(value));
        scalar = (struct json_scalar){SCALAR_NUMBER, slice_of(spelling), json_number_value(value)};
    }
    struct cell cell = cell_of_scalar(&scalar);
    return !is_container(value) &&
           (!column_is_input(column) ||
            encode_element(column, element, &cell, &r->row, &r->scratch) != ENCODED_STRAY);
}

static json_t *flattened(const json_t *array)
{
    json_t *flat = json_array();
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        json_t *items = json_is_array(item) ? flattened(item) : json_pack("[O]", item);
        json_array_extend(flat, items);
        json_decref(items);
    }
    return flat;
}

/* Whether the array has a fit value for just those of the columns whose kind is before `form`. */
static bool read_values(struct reading *r, const json_t *array, const struct column *columns,
                        size_t column_count, enum column_kind form)
{
    json_t *values = flattened(array);
    size_t used = 0;
    bool ok = true;
    for (const struct column *column = columns; column < columns + column_count; column++)
        for (size_t i = 0; column->kind < form && i < column->width; i++)
            ok &= store(r, column, i, json_array_get(values, used++));
    ok &= used == json_array_size(values);
    json_decref(values);
    return ok;
}

static bool read_members(struct reading *r, json_t *container, const char *dot);

static bool read_member(struct reading *r, json_t *value)
{
    uint32_t index =
        strset_find(&r->schema->names, text_normalise(buf_slice(&r->name), &r->scratch));
    if (index == STRSET_NONE)
        return read_members(r, value, ".");
    const struct column *column = &r->schema->columns[index];
    if (!column_is_input(column) || (column->optional && is_container(value)))
        return read_members(r, value, ".");
    if (r->given[index])
        return false;
    r->given[index] = true;
    return column->kind == COLUMN_TENSOR ? read_values(r, value, column, 1, COLUMN_UNUSED)
                                         : store(r, column, 0, value);
}

static bool read_members(struct reading *r, json_t *container, const char *dot)
{
    size_t stem = r->name.size, index;
    const char *key;
    json_t *value;
    bool ok = true;
    json_object_foreach(container, key, value) {
        buf_printf(&r->name, "%s%s", dot, key);
        ok &= read_member(r, value);
        r->name.size = stem;
    }
    json_array_foreach(container, index, value) {
        buf_printf(&r->name, "%s%zu", dot, index);
        ok &= read_member(r, value);
        r->name.size = stem;
    }
    return ok;
}

static bool read_instance(struct reading *r, json_t *instance)
{
    const struct column *columns = r->schema->columns;
    size_t count = r->schema->column_count;
    if (!json_is_object(instance))
        return read_values(r, instance, columns, count, COLUMN_UNUSED) ||
               read_values(r, instance, columns, count, COLUMN_IGNORED) ||
               read_values(r, instance, columns, count, COLUMN_KIND_COUNT);
    memset(r->given, 0, count * sizeof *r->given);
    bool ok = read_members(r, instance, "");
    for (size_t i = 0; i < count; i++)
        if (!r->given[i] && column_is_input(&columns[i]))
            ok &= columns[i].optional && store(r, &columns[i], 0, json_null());
    return ok;
}

/* The answers, one row at a time and all in one array, or NULL for a request that is not valid. */
static json_t *expected_numbers(struct predictor *p, const json_t *request)
{
    const struct schema *schema = &p->model->schema;
    const json_t *instances = json_object_get(request, "instances");
    struct reading r = {schema, predictor_row(p, 0), NEW_ARRAY(bool, schema->column_count),
                        BUF_WITH_LIMIT(MIB), VOCABULARY_SCRATCH};
    json_t *numbers = json_array();
    bool ok = json_is_array(instances);
    for (size_t i = 0; ok && i < json_array_size(instances); i++) {
        struct err err;
        size_t failed;
        ok = read_instance(&r, json_array_get(instances, i)) && predictor_run(p, 1, &failed, &err);
        for (size_t j = 0; ok && j < p->width; j++)
            json_array_append_new(numbers, json_real(predictor_answer(p, 0)[j]));
    }
    free(r.given);
    buf_fini(&r.name);
    buf_fini(&r.scratch);
    if (ok)
        return numbers;
    json_decref(numbers);
    return NULL;
}

static bool answer_matches(struct slice answer, const json_t *expected)
{
    json_t *parsed = json_loadb(answer.data, answer.size, JANSSON_FLAGS, NULL), *prediction;
    json_t *predictions = json_object_get(parsed, "predictions"), *numbers = json_array();
    size_t i;
    json_array_foreach(predictions, i, prediction) {
        json_array_extend(numbers, json_object_get(prediction, "scores"));
        json_array_append(numbers, json_object_get(prediction, "value"));
    }
    bool same = predictions && json_array_size(numbers) == json_array_size(expected);
    for (i = 0; same && i < json_array_size(numbers); i++) {
        double wanted = json_number_value(json_array_get(expected, i));
        double miss = json_number_value(json_array_get(numbers, i)) - wanted;
        same = fabs(miss) <= 1e-8 * fabs(wanted);
    }
    json_decref(numbers);
    json_decref(parsed);
    return same;
}

/* Where one of the two has a rule or a limit that the other lacks. */
static bool is_out_of_scope(const json_t *tree, const json_error_t *error, const struct err *err)
{
    if (tree)
        return strstr(err->message, "is too long") || strstr(err->message, "nested more than");
    return json_error_code(error) == json_error_duplicate_key ||
           json_error_code(error) == json_error_null_byte_in_key;
}

struct instances_verdict instances_oracle_judge(struct instance_scanner *scanner,
                                                struct predictor *predictor, struct slice request)
{
    struct err err = {0};
    struct instance_counts counts;
    struct buf answer = BUF_WITH_LIMIT(GIB);
    struct instances_verdict verdict = {
        instances_predict(scanner, request, &answer, &counts, &err)};

    json_error_t error;
    slice_take_prefix(&request, SLICE("\ufeff"));
    json_t *tree = json_loadb(request.data, request.size, JANSSON_FLAGS, &error);
    bool has_nul = memchr(request.data, '\0', request.size); /* which jansson may overlook */
    json_t *expected = has_nul ? NULL : expected_numbers(predictor, tree);
    if (verdict.answered && expected && !answer_matches(buf_slice(&answer), expected))
        verdict.disagreement = "the answers differ";
    else if (verdict.answered != (expected != NULL) && !is_out_of_scope(tree, &error, &err))
        verdict.disagreement = expected ? "only the scanner refuses" : "only the scanner answers";
    json_decref(expected);
    json_decref(tree);
    buf_fini(&answer);
    return verdict;
}
