#include "engine/data/schema.h"

#include <assert.h>

#include "base/mem.h"

static const char *const kind_names[] = {"number", "category", "tensor", "unused", "ignored"};
static_assert(COUNT_OF(kind_names) == COLUMN_KIND_COUNT, "each kind of column has a name");

const char *column_kind_name(enum column_kind kind)
{
    return kind_names[kind];
}

const char *task_name(enum task task)
{
    return task == TASK_REGRESSION ? "regression" : "classification";
}

void schema_fini(struct schema *schema)
{
    for (size_t i = 0; i < schema->column_count; i++)
        vocabulary_fini(&schema->columns[i].vocabulary);
    free(schema->columns);
    strset_fini(&schema->names);
    vocabulary_fini(&schema->label.classes);
    arena_fini(&schema->arena);
    *schema = (struct schema){0};
}

struct column *schema_add_column(struct schema *schema, struct slice name, enum column_kind kind)
{
    size_t count = schema->column_count++;
    if ((count & (count - 1)) == 0)
        schema->columns = mem_resize(schema->columns, count, 2 * count + 1, sizeof(struct column));
    uint32_t number = strset_add(&schema->names, name);
    schema->columns[count] =
        (struct column){.name = schema->names.items[number], .kind = kind, .width = 1, .scale = 1};
    return &schema->columns[count];
}

void schema_assign_slots(struct schema *schema)
{
    schema->number_count = schema->code_count = 0;
    for (size_t i = 0; i < schema->column_count; i++) {
        struct column *column = &schema->columns[i];
        size_t *used =
            column->kind == COLUMN_CATEGORY ? &schema->code_count : &schema->number_count;
        column->slot = *used;
        *used += column_is_input(column) ? column->width : 0;
    }
}

static json_t *column_to_json(const struct column *c)
{
    json_t *json =
        json_pack("{so ss}", "name", json_of_slice(c->name), "kind", kind_names[c->kind]);
    if (!column_is_input(c))
        return json;
    json_object_update_new(json, json_pack("{sb sb sf}", "optional", c->optional, "has_gaps",
                                           c->has_gaps, "strength", c->strength));
    if (c->kind == COLUMN_CATEGORY) {
        json_object_update_new(json, json_pack("{so so}", "common", json_of_count(c->common_count),
                                               "values", vocabulary_to_json(&c->vocabulary)));
        return json;
    }
    json_t *cuts = json_array(), *shape = json_array();
    for (size_t i = 0; i < c->cut_count; i++)
        json_array_append_new(cuts, json_real(c->cuts[i]));
    for (size_t i = 0; i < c->rank; i++)
        json_array_append_new(shape, json_of_count(c->shape[i]));
    json_object_update_new(json, json_pack("{sf sf sf sb sb so so}", "offset", c->offset, "mean",
                                           c->mean, "scale", c->scale, "has_outliers",
                                           c->has_outliers, "decimal_comma", c->decimal_comma,
                                           "cuts", cuts, "shape", shape));
    return json;
}

static json_t *label_to_json(const struct label *label)
{
    json_t *shares = json_array();
    for (uint32_t i = 0; i < label->classes.values.count; i++)
        json_array_append_new(shares, json_real(label->class_shares[i]));
    return json_pack("{so ss sb sb so so sf sf}", "name", json_of_slice(label->name), "task",
                     task_name(label->task), "is_numeric", label->is_numeric, "decimal_comma",
                     label->decimal_comma, "classes", vocabulary_to_json(&label->classes),
                     "class_shares", shares, "mean", label->mean, "scale", label->scale);
}

json_t *schema_to_json(const struct schema *schema)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < schema->column_count; i++)
        json_array_append_new(columns, column_to_json(&schema->columns[i]));
    return json_pack("{so so}", "label", label_to_json(&schema->label), "columns", columns);
}

static bool flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static bool read_numeric_column(struct column *c, const json_t *json)
{
    const json_t *cuts = json_object_get(json, "cuts"), *shape = json_object_get(json, "shape");
    c->offset = json_get_number(json, "offset");
    c->mean = json_get_number(json, "mean");
    c->scale = json_get_number(json, "scale");
    c->has_outliers = flag(json, "has_outliers");
    c->decimal_comma = flag(json, "decimal_comma");
    c->cut_count = MIN(json_array_size(cuts), COLUMN_MAX_CUTS);
    c->rank = MIN(json_array_size(shape), TENSOR_MAX_RANK);
    for (size_t i = 0; i < c->cut_count; i++)
        c->cuts[i] = (float)json_number_value(json_array_get(cuts, i));
    for (size_t i = 0; i < c->rank; i++) {
        c->shape[i] = (size_t)json_integer_value(json_array_get(shape, i));
        if (c->shape[i] == 0 || c->shape[i] > TENSOR_MAX_VALUES / c->width)
            return false;
        c->width *= c->shape[i];
    }
    return c->scale > 0 && (c->kind == COLUMN_TENSOR) == (c->rank > 0);
}

static bool read_column(struct schema *schema, const json_t *json)
{
    enum column_kind kind = 0;
    while (kind < COLUMN_KIND_COUNT && strcmp(kind_names[kind], json_get_string(json, "kind")) != 0)
        kind++;
    if (kind == COLUMN_KIND_COUNT)
        return false;
    struct column *c = schema_add_column(schema, json_slice(json_object_get(json, "name")), kind);
    c->optional = flag(json, "optional");
    c->has_gaps = flag(json, "has_gaps");
    c->strength = json_get_number(json, "strength");
    if (kind == COLUMN_NUMBER || kind == COLUMN_TENSOR)
        return read_numeric_column(c, json);
    vocabulary_from_json(&c->vocabulary, json_object_get(json, "values"));
    c->common_count = (uint32_t)MIN(json_get_count(json, "common"), c->vocabulary.values.count);
    return kind != COLUMN_CATEGORY || c->vocabulary.values.count > 0;
}

static bool read_label(struct schema *schema, const json_t *json)
{
    struct label *label = &schema->label;
    bool regression = strcmp(json_get_string(json, "task"), task_name(TASK_REGRESSION)) == 0;
    label->name = arena_copy(&schema->arena, json_slice(json_object_get(json, "name")));
    label->task = regression ? TASK_REGRESSION : TASK_CLASSIFICATION;
    label->is_numeric = flag(json, "is_numeric");
    label->decimal_comma = flag(json, "decimal_comma");
    label->mean = json_get_number(json, "mean");
    label->scale = json_get_number(json, "scale");
    vocabulary_from_json(&label->classes, json_object_get(json, "classes"));

    uint32_t count = label->classes.values.count;
    const json_t *shares = json_object_get(json, "class_shares");
    label->class_shares = arena_alloc(&schema->arena, count * sizeof(double));
    for (uint32_t i = 0; i < count; i++)
        label->class_shares[i] = json_number_value(json_array_get(shares, i));
    return regression ? label->scale > 0 : count >= 2 && count <= LABEL_MAX_CLASSES;
}

bool schema_from_json(struct schema *schema, const json_t *json, struct err *err)
{
    const json_t *columns = json_object_get(json, "columns");
    if (!read_label(schema, json_object_get(json, "label")))
        return err_set(err, ERR_DATA_LOSS, "the label's description is not valid");
    for (size_t i = 0; i < json_array_size(columns); i++)
        if (i == TABLE_MAX_COLUMNS || !read_column(schema, json_array_get(columns, i)) ||
            schema->names.count != schema->column_count)
            return err_set(err, ERR_DATA_LOSS, "the description of column %zu is not valid", i + 1);
    schema_assign_slots(schema);
    size_t inputs = schema->number_count + schema->code_count;
    return (inputs > 0 && inputs <= TENSOR_MAX_VALUES) ||
           err_set(err, ERR_DATA_LOSS, "it describes %zu inputs", inputs);
}

bool row_init(struct row *row, const struct schema *schema, size_t rows, struct err *err)
{
    row->numbers = mem_large(rows, schema->number_count * sizeof(float), "rows of input", err);
    row->codes = mem_large(rows, schema->code_count * sizeof(uint32_t), "rows of input", err);
    return row->numbers && row->codes;
}

void row_fini(struct row *row)
{
    free(row->numbers);
    free(row->codes);
    *row = (struct row){0};
}
