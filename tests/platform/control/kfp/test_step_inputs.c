/* What a step is told: its settled inputs, its command line and its machine. JSON is written here
 * with backquotes. */
#include "platform/control/expansion.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/job.h"
#include "platform/control/kfp/step/machine.h"
#include "platform/control/kfp/step/value.h"
#include "support/backquoted.h"

#define COMPONENT                                                                                  \
    "{`inputDefinitions`: {"                                                                       \
    "  `parameters`: {"                                                                            \
    "    `n`: {`parameterType`: `NUMBER_INTEGER`, `defaultValue`: 1e17},"                          \
    "    `rate`: {`parameterType`: `NUMBER_DOUBLE`, `defaultValue`: 2},"                           \
    "    `text`: {`parameterType`: `STRING`, `defaultValue`: `a $$b $(HOME) \\`c\\``},"            \
    "    `items`: {`parameterType`: `LIST`, `defaultValue`: [1.0, 0.1, true, null]},"              \
    "    `size`: {`parameterType`: `STRING`, `isOptional`: true}},"                                \
    "  `artifacts`: {`data`: {}, `more`: {`isArtifactList`: true}, `old`: {`isOptional`: true}}}," \
    " `outputDefinitions`: {`parameters`: {`p`: {}}, `artifacts`: {`model`: {}}}}"
#define DATA "`artifacts`: {`data`: [{`name`: `d`, `uri`: `gs://b/d`, `metadata`: {`rows`: 3}}]}"

struct task {
    json_t *component, *facts, *inputs, *executor_input;
    struct placeholder_scope scope;
};

static bool task_init(struct task *t, const char *given_text, struct err *err)
{
    *t = (struct task){backquoted(COMPONENT), backquoted("{`pipeline_job_name`: `run-1`}")};
    json_t *given = backquoted(given_text);
    t->inputs = inputs_settle(t->component, given, t->facts, err);
    json_decref(given);
    t->executor_input = executor_input_new(t->component, t->inputs, "gs://b/out", "store");
    t->scope = (struct placeholder_scope){
        t->facts, json_object_get(t->inputs, "parameters"), t->executor_input,
        json_object_get(t->component, "inputDefinitions"), json_object()};
    return t->inputs != NULL;
}

static void task_fini(struct task *t)
{
    json_decref(t->component);
    json_decref(t->facts);
    json_decref(t->inputs);
    json_decref(t->executor_input);
    json_decref(t->scope.used);
}

/* What the program gets for one word of its command, with a bar after each of its own. */
static bool fill(const struct task *t, const char *word, struct buf *out, struct err *err)
{
    json_t *words = json_pack("[s]", word), *variables = json_pack("{ss}", "HOME", "/home");
    json_t *filled = placeholder_fill_words(&t->scope, words, err);
    buf_clear(out);
    for (size_t i = 0; i < json_array_size(filled); i++) {
        expansion_apply(json_slice(json_array_get(filled, i)), variables, out);
        buf_add_char(out, '|');
    }
    bool ok = filled != NULL;
    json_decref(filled);
    json_decref(words);
    json_decref(variables);
    return ok;
}

static void placeholders_are_filled(void **state)
{
    static const char *const cases[][2] = {
        {"{{$.inputs.parameters['n']}}", "100000000000000000|"},
        {"-r={{$.inputs.parameters[\"rate\"]}}.", "-r=2.0.|"},
        {"{{$.inputs.parameters['text']}}", "a $$b $(HOME) \"c\"|"},
        {"{{$.inputs.parameters['text'].json_escape[0]}}", "a $$b $(HOME) \\\"c\\\"|"},
        {"{{$.inputs.parameters['items']}}", "[1,0.1,true,null]|"},
        {"{{$.inputs.parameters['size']}}{{$.inputs.artifacts['old'].path}}", "|"},
        {"{{$.inputs.artifacts['data'].uri}} {{$.inputs.artifacts['data'].path}}",
         "gs://b/d /gcs/b/d|"},
        {"{{$.inputs.artifacts['data'].metadata}}", "{\"rows\":3}|"},
        {"{{$.inputs.artifacts['data'].metadata['rows']}}", "3|"},
        {"{{$.inputs.artifacts['more']}}", "[]|"},
        {"{{$.inputs.artifacts['data']}}",
         "[{\"name\":\"d\",\"type\":{\"schemaTitle\":\"system.Artifact\"},\"uri\":\"gs://b/d\","
         "\"metadata\":{\"rows\":3}}]|"},
        {"{{$.outputs.artifacts['model'].path}}", "/gcs/b/out/model|"},
        {"{{$.outputs.parameters['p'].output_file}}", "/gcs/b/out/p|"},
        {"{{$.outputs.output_file}}", "/gcs/b/out/executor_output.json|"},
        {"{{{$.pipeline_job_name}}}", "{run-1}|"},
        {"{{$x}} {{$.open", "{{$x}} {{$.open|"},
        {"echo $$ $1 $(HOME) $$(HOME) $(date) $", "echo $$ $1 /home $(HOME) $(date) $|"},
        {"${{$.inputs.parameters['size']}}(HOME)", "$(HOME)|"},
        {"{\"Concat\": [\"a\", \"{{$.pipeline_job_name}}\", {\"IfPresent\": {\"InputName\": "
         "\"size\", \"Then\": \"x\"}}]}",
         "arun-1|"},
        {"{\"IfPresent\": {\"InputName\": \"data\", \"Then\": [\"-d\", {\"Concat\": [\"1\", "
         "\"2\"]}], \"Else\": \"no\"}}",
         "-d|12|"},
        {"{\"IfPresent\": {\"InputName\": \"old\", \"Then\": \"yes\", \"Else\": [\"n\", \"o\"]}}",
         "n|o|"},
        {"{\"IfPresent\": {\"InputName\": \"size\", \"Then\": \"yes\"}}", ""},
    };
    struct task t;
    struct err err;
    struct buf out = BUF_WITH_LIMIT(MIB);
    assert_ok(task_init(&t, "{" DATA "}", &err));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(fill(&t, cases[i][0], &out, &err));
        assert_slice_is(buf_slice(&out), cases[i][1]);
    }
    assert_json_is(t.scope.used, "{`pipeline_job_name`: `run-1`}");
    buf_fini(&out);
    task_fini(&t);
}

static void what_names_nothing_is_refused_before_it_runs(void **state)
{
    static const char *const cases[][2] = {
        {"{{$.inputs.parameters['m']}}",
         "args: word 1: {{$.inputs.parameters['m']}}: there is no input parameter \"m\""},
        {"{{$.inputs.artifacts['model'].uri}}", "no input artifact \"model\""},
        {"{{$.outputs.artifacts['data'].uri}}", "no output artifact \"data\""},
        {"{{$.outputs.parameters['q'].output_file}}", "no output parameter \"q\""},
        {"{{$.inputs.artifacts['data'].size}}", "no field \".size\""},
        {"{{$.pipeline_job_nam}}", "no placeholder \"pipeline_job_nam\""},
        {"{\"Concat\": [1]}", "only strings"},
        {"{\"Concat\": [", "not JSON"},
        {"{\"IfPresent\": {\"InputName\": \"x\", \"Then\": \"\"}}", "no input \"x\""},
        {"{\"IfPresent\": {\"InputName\": \"size\", \"Then\": \"{{$.x}}\"}}", "no placeholder"},
    };
    json_t *component = backquoted(COMPONENT);
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *executor =
            json_pack("{s{ss s[s]}}", "container", "image", "i", "args", cases[i][0]);
        assert_fails(step_check(component, executor, &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        json_decref(executor);
    }
    json_t *executor =
        backquoted("{`container`: {`image`: `{{$.inputs.parameters['pipelinechannel--i']}}`}}");
    json_t *climber = backquoted("{`outputDefinitions`: {`parameters`: {`../x`: {}}}}");
    assert_ok(step_check(component, executor, &err));
    assert_fails(step_check(climber, executor, &err), ERR_INVALID_ARGUMENT, "\"../x\" cannot be");
    json_decref(climber);
    json_decref(executor);
    json_decref(component);
}

static void wrong_inputs_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{`parameters`: {`n`: 1.5}," DATA "}", "\"n\": it must be an integer"},
        {"{`parameters`: {`n`: 1e19}," DATA "}", "\"n\": it must be an integer"},
        {"{`parameters`: {`n`: null}," DATA "}", "\"n\": it has no value"},
        {"{`parameters`: {`text`: 1}," DATA "}", "\"text\": it must be a string, and is 1"},
        {"{}", "the input artifact \"data\" is missing"},
    };
    struct task t;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(task_init(&t, cases[i][0], &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        task_fini(&t);
    }
}

/* As Google's create_custom_training_job_from_component wraps a component. */
static void a_list_that_holds_a_command_line_stays_json(void **state)
{
    struct task t;
    struct err err;
    struct buf out = BUF_WITH_LIMIT(MIB);
    assert_ok(
        task_init(&t,
                  "{`parameters`: {`items`: [`{{$.json_escape[1]}}`,"
                  " `{{$.inputs.parameters['text']}}`, `{{$.outputs.artifacts['model'].uri}}`,"
                  " `{{$.pipeline_job_name}} {{$.unknown}}`]}," DATA "}",
                  &err));
    assert_ok(fill(&t, "{{$.inputs.parameters['items']}}", &out, &err));
    json_t *items = json_loadb(out.data, out.size - 1, 0, NULL);
    json_t *inner = json_loads(json_string_value(json_array_get(items, 0)), 0, NULL);
    assert_true(json_equal(inner, t.executor_input));
    json_array_remove(items, 0);
    assert_json_is(items, "[`a $$b $(HOME) \\`c\\``, `gs://b/out/model`, `run-1 {{$.unknown}}`]");
    json_decref(inner);
    json_decref(items);
    buf_fini(&out);
    task_fini(&t);
}

static void a_value_that_quotes_itself_or_much_else_is_bounded(void **state)
{
    struct task t;
    struct err err;
    struct buf out = BUF_WITH_LIMIT(MIB);
    assert_ok(task_init(
        &t, "{`parameters`: {`text`: `<{{$.inputs.parameters['text']}}>`}," DATA "}", &err));
    assert_ok(fill(&t, "{{$.inputs.parameters['text']}}", &out, &err));
    assert_slice_is(buf_slice(&out), "<<{{$.inputs.parameters['text']}}>>|");

    json_t *many = json_array();
    for (int i = 0; i < 20000; i++)
        json_array_append_new(many, json_string("{{$}}"));
    assert_fails(placeholder_fill_value(&t.scope, many, false, &err), ERR_INVALID_ARGUMENT,
                 "4 MiB");
    json_decref(many);
    buf_fini(&out);
    task_fini(&t);
}

static void resources_choose_a_machine(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "{`machineType`: `e2-standard-4`}"},
        {"{`resourceCpuLimit`: `500m`}", "{`machineType`: `e2-custom-1-4096`}"},
        {"{`cpuLimit`: 2.0, `memoryLimit`: 1.0}", "{`machineType`: `e2-custom-2-954`}"},
        {"{`resourceMemoryLimit`: `512Mi`, `memoryLimit`: 9}",
         "{`machineType`: `e2-custom-4-512`}"},
        {"{`resourceCpuRequest`: `1`, `resourceMemoryRequest`: `64Gi`}",
         "{`machineType`: `e2-custom-4-65536`}"},
        {"{`resourceCpuLimit`: `{{$.inputs.parameters['c']}}`}",
         "{`machineType`: `e2-custom-8-32768`}"},
        {"{`accelerator`: {`type`: `nvidia-l4`, `count`: `2`}}",
         "{`machineType`: `e2-standard-4`, `acceleratorType`: `NVIDIA_L4`, `acceleratorCount`: 2}"},
        {"{`accelerator`: {`resourceType`: `nvidia.com/gpu`, `resourceCount`: `1`}}",
         "{`machineType`: `e2-standard-4`, `acceleratorCount`: 1}"},
        {"{`accelerator`: {`resourceType`: `NVIDIA_L4`, `resourceCount`: `0`}}",
         "{`machineType`: `e2-standard-4`}"},
    };
    static const char *const refused[][2] = {
        {"{`resourceCpuLimit`: `many`}", "resourceCpuLimit: \"many\" is not an amount"},
        {"{`resourceMemoryLimit`: `-1G`}", "not an amount"},
        {"{`resourceMemoryLimit`: `9P`}", "no machine has"},
        {"{`accelerator`: {`resourceCount`: `0.5`}}", "not a count"},
    };
    json_t *parameters = backquoted("{`c`: 8}");
    const struct placeholder_scope scope = {.parameters = parameters};
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *resources = backquoted(cases[i][0]), *spec;
        assert_ok(spec = step_machine_new(&scope, resources, &err));
        assert_json_is(spec, cases[i][1]);
        json_decref(spec);
        json_decref(resources);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        json_t *resources = backquoted(refused[i][0]);
        assert_fails(step_machine_new(&scope, resources, &err), ERR_INVALID_ARGUMENT,
                     refused[i][1]);
        json_decref(resources);
    }
    json_decref(parameters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placeholders_are_filled),
        cmocka_unit_test(what_names_nothing_is_refused_before_it_runs),
        cmocka_unit_test(wrong_inputs_are_named),
        cmocka_unit_test(a_list_that_holds_a_command_line_stays_json),
        cmocka_unit_test(a_value_that_quotes_itself_or_much_else_is_bounded),
        cmocka_unit_test(resources_choose_a_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
