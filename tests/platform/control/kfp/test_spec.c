#include <stdio.h>

#include "platform/control/kfp/spec.h"
#include "support/messages.h"

#define STEP "'componentRef': {'name': 'step'}"
#define GIVEN(source) "{'a': {" STEP ", 'inputs': {'parameters': {'n': " source "}}}}"
#define WITH(fields) "{'a': {" STEP ", " fields "}}"

/* Takes the root's tasks. */
static json_t *spec_with(json_t *tasks)
{
    json_t *spec = json_quoted(
        "{'pipelineInfo': {'name': 'p'}, 'deploymentSpec': {'executors': {'run': {}}},"
        " 'root': {'inputDefinitions': {'parameters': {'count': {'type': 'INT'}}}, 'dag': {}},"
        " 'components': {"
        "  'step': {'executorLabel': 'run', 'outputDefinitions': {'parameters': {'sum': {}}},"
        "           'inputDefinitions': {'parameters': {'n': {'parameterType': 'NUMBER_INTEGER',"
        "                                     'defaultValue': 1, 'literals': [1, 2]}}}},"
        "  'needy': {'executorLabel': 'run', 'inputDefinitions': {'artifacts': {'data': {}}}}}}");
    json_object_set_new(json_object_get(json_object_get(spec, "root"), "dag"), "tasks", tasks);
    return spec;
}

/* Takes the spec. */
static bool parses(json_t *json, struct err *err)
{
    struct kfp_spec *spec = kfp_spec_parse(json, err);
    bool ok = spec != NULL;
    kfp_spec_free(spec);
    json_decref(json);
    return ok;
}

static void a_bad_task_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{'a': 3}", "the task \"a\": it must be"},
        {"{'a': {}}", "the task \"a\": \"componentRef\" is missing"},
        {"{'a': {'componentRef': {'name': ''}}}", "\"a\": there is no component \"\""},
        {"{'a': {'componentRef': {'name': 'needy'}}}", "\"a\": its input \"data\" is given no"},
        {"{'a/b': {" STEP "}}", "\"a/b\": a name needs"},
        {WITH("'dependentTask': []"), "did you mean \"dependentTasks\"?"},
        {WITH("'dependentTasks': ['b']"), "\"a\": dependentTasks: there is no task \"b\""},
        {WITH("'dependentTasks': ['a']"), "\"a\": it is in a cycle: it waits for \"a\""},
        {WITH("'triggerPolicy': {'condition': '1 >'}"), "\"a\": its condition: at column 4"},
        {WITH("'triggerPolicy': {'strategy': 'ANY'}"), "\"ANY\" is not a trigger strategy"},
        {WITH("'retryPolicy': {'maxRetryCount': -1}"), "\"a\": retryPolicy: \"maxRetryCount\""},
        {WITH("'retryPolicy': {'maxRetryCount': 1001}"), "1000 at most"},
        {WITH("'retryPolicy': {'backoffDuration': 'soon'}"), "must be a duration"},
        {WITH("'parameterIterator': {'items': {'raw': '[]'}}"), "its loop: itemInput is missing"},
        {WITH("'parameterIterator': {'itemInput': 'n', 'items': {'raw': '{}'}}"),
         "not a JSON list"},
        {WITH("'artifactIterator': {'itemInput': 'n', 'items': {'inputArtifact': 'x'}}"),
         "its loop: there is no input \"x\""},
        {GIVEN("{}"), "\"a\": its input \"n\": it needs exactly one source"},
        {GIVEN("{'runtimeValue': {}}"), "has no constant"},
        {GIVEN("{'runtimeValue': {'constant': [1]}}"), "and is [1]"},
        {GIVEN("{'runtimeValue': {'constantValue': {'intValue': '3'}}}"),
         "it must be one of [1,2]"},
        {GIVEN("{'componentInputParameter': 'coumt'}"), "\"coumt\"; did you mean \"count\"?"},
        {GIVEN("{'componentInputParameter': 'count', 'parameterExpressionSelector': '['}"),
         "its input \"n\": at column 1"},
        {GIVEN("{'taskFinalStatus': {'producerTask': 'b'}}"), "there is no task \"b\""},
        {GIVEN("{'taskOutputParameter': {'producerTask': 'a', 'outputParameterKey': 'total'}}"),
         "there is no output parameter \"total\""},
        {GIVEN("{'taskOutputParameter': {'producerTask': 'a', 'outputParameterKey': 'sum'}}"),
         "\"a\": it is in a cycle"},
        {"{'tail': {" STEP ", 'dependentTasks': ['a']}, 'free': {" STEP "},"
         " 'a': {" STEP ", 'dependentTasks': ['free', 'b']},"
         " 'b': {" STEP ", 'dependentTasks': ['c']}, 'c': {" STEP ", 'dependentTasks': ['a']}}",
         "the task \"a\": it is in a cycle: it waits for \"b\", which waits for \"c\", which waits "
         "for \"a\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_fails(parses(spec_with(json_quoted(cases[i][0])), &err), ERR_INVALID_ARGUMENT,
                     cases[i][1]);
    }
}

static void a_bad_component_is_refused_by_a_task_that_uses_it(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "the task \"a\": the component \"step\": it needs either a dag or"},
        {"{'executorLabel': 'ran'}", "\"a\": the component \"step\": there is no executor \"ran\""},
        {"{'dag': {}, 'inputDefinitions': {'parameters': {'n': {'parameterType': 'LONG'}}}}",
         "\"a\": the component \"step\": inputDefinitions: n: \"LONG\" is not"},
        {"{'dag': {'tasks': {'again': {" STEP "}}}}", "\"again\" of step: it is in a cycle"},
        {"{'dag': {'outputs': {'parameters': {'x': {}}}}}", "its output \"x\" has no source"},
        {"{'dag': {'outputs': {'artifacts': {'x': {'artifactSelectors': [{}]}}}}}",
         "the output \"x\" of step: there is no task"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        json_t *spec = spec_with(json_quoted("{'a': {" STEP "}}"));
        json_object_set_new(json_object_get(spec, "components"), "step", json_quoted(cases[i][0]));
        assert_fails(parses(spec, &err), ERR_INVALID_ARGUMENT, cases[i][1]);
    }
}

static void what_is_no_v2_pipeline_is_told_so(void **state)
{
    struct err err;
    assert_fails(parses(json_quoted("{'apiVersion': 'argoproj.io/v1alpha1'}"), &err),
                 ERR_INVALID_ARGUMENT, "compile it with KFP 2");
    assert_fails(parses(json_quoted("{'root': {}, 'pipelineInfo': {}}"), &err),
                 ERR_INVALID_ARGUMENT, "pipelineInfo.name");
    assert_fails(
        parses(json_quoted("{'root': {}, 'pipelineInfo': {}, 'schemaVersion': '3'}"), &err),
        ERR_UNIMPLEMENTED, "only 2.x");
}

static void tasks_are_ordered_by_rank_and_name_and_linked_once(void **state)
{
    struct err err;
    json_t *json = spec_with(json_quoted(
        "{'a': {" STEP ", 'dependentTasks': ['z', 'y', 'z'], 'inputs': {'parameters': {'n':"
        "  {'taskOutputParameter': {'producerTask': 'y', 'outputParameterKey': 'sum'}}}}},"
        " 'z': {" STEP "}, 'y': {" STEP "}}"));
    struct kfp_spec *spec = kfp_spec_parse(json, &err);
    assert_ok(spec);
    struct kfp_plan **order = spec->root.component->order;
    assert_string_equal(order[0]->name, "y");
    assert_string_equal(order[1]->name, "z");
    assert_int_equal(order[2]->upstream_count, 2);
    kfp_spec_free(spec);
    json_decref(json);
}

/* DAGs within DAGs, the root among them, each of which has `width` tasks. */
static json_t *tower(int height, int width)
{
    json_t *spec = spec_with(json_object());
    char inner[16] = "step";
    for (int level = 1; level <= height; level++) {
        json_t *tasks = json_object();
        for (char name[2] = "a"; name[0] < 'a' + width; name[0]++)
            json_object_set_new(tasks, name, json_pack("{s{ss}}", "componentRef", "name", inner));
        snprintf(inner, sizeof inner, "%d", level);
        json_object_set_new(level < height ? json_object_get(spec, "components") : spec,
                            level < height ? inner : "root",
                            json_pack("{s{so}}", "dag", "tasks", tasks));
    }
    return spec;
}

static json_t *loop_over(size_t count)
{
    json_t *items = json_array();
    while (count--)
        json_array_append_new(items, json_integer(1));
    return spec_with(json_pack("{s{s{ss} s{ss s{so}}}}", "a", "componentRef", "name", "step",
                               "parameterIterator", "itemInput", "n", "items", "raw", items));
}

static void nesting_and_fan_out_are_limited(void **state)
{
    struct err err;
    assert_ok(parses(tower(KFP_MAX_DEPTH, 1), &err));
    assert_fails(parses(tower(KFP_MAX_DEPTH + 1, 1), &err), ERR_INVALID_ARGUMENT, "32 deep");
    assert_fails(parses(tower(5000, 1), &err), ERR_INVALID_ARGUMENT, "32 deep");
    assert_ok(parses(tower(4, 10), &err));
    assert_fails(parses(tower(30, 10), &err), ERR_INVALID_ARGUMENT, "past 50000 tasks");
    assert_ok(parses(loop_over(KFP_MAX_ITEMS), &err));
    assert_fails(parses(loop_over(KFP_MAX_ITEMS + 1), &err), ERR_INVALID_ARGUMENT, "10001 items");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_task_is_refused_by_name),
        cmocka_unit_test(a_bad_component_is_refused_by_a_task_that_uses_it),
        cmocka_unit_test(what_is_no_v2_pipeline_is_told_so),
        cmocka_unit_test(tasks_are_ordered_by_rank_and_name_and_linked_once),
        cmocka_unit_test(nesting_and_fan_out_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
