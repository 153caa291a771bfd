/* What a step's program leaves, and what is made of it. JSON is written here with backquotes. */
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/outputs.h"
#include "platform/control/kfp/step/recipe.h"
#include "platform/control/kfp/step/value.h"
#include "support/backquoted.h"

static void a_parameters_file_is_read_as_its_type(void **state)
{
    static const char *const cases[][3] = {
        {"STRING", " 5\n", "` 5\\n`"},
        {"STRING", "", "``"},
        {"NUMBER_INTEGER", "\xef\xbb\xbf 5\r\n", "5"},
        {"NUMBER_INTEGER", "5.0", "5"},
        {"NUMBER_INTEGER", "9007199254740993", "9007199254740993"},
        {"NUMBER_DOUBLE", "3\n", "3.0"},
        {"NUMBER_DOUBLE", ".5\n", "0.5"}, /* as bc prints it */
        {"NUMBER_DOUBLE", "1e-05", "0.00001"},
        {"BOOLEAN", "True\n", "true"},
        {"BOOLEAN", "false", "false"},
        {"LIST", "[1.0, NaN, \"NaN \\\" NaN\", -Infinity]",
         "[1, `NaN`, `NaN \\` NaN`, `-Infinity`]"},
        {"STRUCT", "{\"a\":\r\n{}}", "{`a`: {}}"},
    };
    static const char *const refused[][3] = {
        {"STRING", "\xff", "not UTF-8"},
        {"NUMBER_INTEGER", "5.5", "must be an integer of up to 64 bits, and is 5.5"},
        {"NUMBER_INTEGER", "", "must be an integer"},
        {"NUMBER_INTEGER", "99999999999999999999", "must be an integer"},
        {"NUMBER_DOUBLE", "nan", "must be a finite number, and is \"nan\""},
        {"BOOLEAN", "1", "must be true or false"},
        {"LIST", "{}", "must be a list"},
        {"LIST", "[1,\n'a']", "not JSON, at line 2"},
        {"LIST", "[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]", "nests more than 24 deep"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *value;
        assert_ok(value = value_parse(slice_of(cases[i][1]), cases[i][0], &err));
        assert_json_is(value, cases[i][2]);
        json_decref(value);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(value_parse(slice_of(refused[i][1]), refused[i][0], &err),
                     ERR_INVALID_ARGUMENT, refused[i][2]);
}

static bool read_member(void *files, const char *name, struct buf *out, struct err *err)
{
    const json_t *file = json_object_get(files, name);
    if (file)
        value_add_text(out, file);
    return file || err_set(err, ERR_NOT_FOUND, "absent");
}

/* `files` is an object from their names to what they hold. */
static json_t *gather(const char *files_text, struct err *err)
{
    json_t *component = backquoted(
        "{`outputDefinitions`: {`parameters`: {`n`: {`parameterType`: `NUMBER_INTEGER`}},"
        " `artifacts`: {`m`: {`artifactType`: {`schemaTitle`: `system.Metrics`}}}}}");
    json_t *input = executor_input_new(component, NULL, "gs://b/out", "s");
    json_t *files = backquoted(files_text);
    json_t *outputs = outputs_gather(component, json_object_get(input, "outputs"),
                                     &(struct output_files){read_member, files}, err);
    json_object_del(json_array_get(json_object_get(json_object_get(outputs, "artifacts"), "m"), 0),
                    "name");
    json_decref(files);
    json_decref(input);
    json_decref(component);
    return outputs;
}

#define REPORT(members) "{`n`: `1`, `executor_output.json`: {" members "}}"
#define ARTIFACT(members) REPORT("`artifacts`: {`m`: {`artifacts`: [" members "]}}")
#define OUTPUTS(n, uri, metadata)                                                                  \
    "{`parameters`: {`n`: " n "}, `artifacts`: {`m`: [{`displayName`: `m`, `uri`: `" uri           \
    "`, `schemaTitle`: `system.Metrics`, `metadata`: " metadata "}]}}"

static void the_report_comes_before_the_files(void **state)
{
    static const char *const cases[][2] = {
        {"{`n`: `1`}", OUTPUTS("1", "gs://b/out/m", "{}")},
        {REPORT("`parameterValues`: {`n`: 2, `undeclared`: 3}"),
         OUTPUTS("2", "gs://b/out/m", "{}")},
        {ARTIFACT("{`uri`: ``, `metadata`: {`auc`: 1.0}}"),
         OUTPUTS("1", "gs://b/out/m", "{`auc`: 1}")},
        {ARTIFACT("{`uri`: `/gcs/c/m.csv`}"), OUTPUTS("1", "gs://c/m.csv", "{}")},
        {ARTIFACT("{`uri`: `bq://t`, `metadata`: null}"), OUTPUTS("1", "bq://t", "{}")},
        {ARTIFACT("{`uri`: `gs://b/m`, `custom_path`: `/gcs/c/x`}"),
         OUTPUTS("1", "gs://c/x", "{}")},
    };
    static const char *const refused[][2] = {
        {REPORT("`parameterValues`: {`n`: `2`}"),
         "the output parameter \"n\": it must be an integer"},
        {"{`executor_output.json`: `[]`}", "executor_output.json: it must hold a JSON object"},
        {"{`executor_output.json`: `{`}", "executor_output.json: it is not JSON"},
        {ARTIFACT("{}, {}"), "the output artifact \"m\": the step reported 2"},
        {ARTIFACT("{`metadata`: []}"), "\"m\": its metadata must be a dictionary"},
        {ARTIFACT("{`custom_path`: `/tmp/x`}"), "/tmp/x is not under /gcs"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *outputs;
        assert_ok(outputs = gather(cases[i][0], &err));
        assert_json_is(outputs, cases[i][1]);
        json_decref(outputs);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(gather(refused[i][0], &err), ERR_INVALID_ARGUMENT, refused[i][1]);
    assert_fails(gather("{}", &err), ERR_FAILED_PRECONDITION, "\"n\": the step neither returned");
}

static void a_miss_names_the_first_few_changes(void **state)
{
    json_t *before = backquoted("{`a`: `1`, `b`: `#0`, `c`: `1`, `same`: `1`, `x`: `1`, `y`: `1`}");
    json_t *now = backquoted("{`same`: `1`, `a`: `2`, `b`: `1`, `d`: `1`, `e`: `1`}");
    struct buf out = BUF_WITH_LIMIT(KIB);
    recipe_add_changes(&out, before, now);
    assert_slice_is(buf_slice(&out),
                    "a changed from 1 to 2; b changed; d is new; e is new; c is gone; and 2 more");
    buf_fini(&out);
    json_decref(before);
    json_decref(now);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parameters_file_is_read_as_its_type),
        cmocka_unit_test(the_report_comes_before_the_files),
        cmocka_unit_test(a_miss_names_the_first_few_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
