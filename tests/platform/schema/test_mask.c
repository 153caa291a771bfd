#include "platform/schema/mask.h"

#include "support/messages.h"

static struct err err;

static const char job[] =
    "{'name': 'n', 'displayName': 'd', 'labels': {'cost_centre': '1', 'a.b': '2'}, 'jobSpec': "
    "{'network': 'w', 'workerPoolSpecs': [{}, {'replicaCount': '2', 'diskSpec': {}}]}}";

static json_t *pick(const char *type, const char *mask, const char *text)
{
    json_t *message = json_quoted(text);
    json_t *selected = mask_select(type_named(type), mask, message, &err);
    assert_gives(message, text);
    return selected;
}

static json_t *update(const char *type, const char *mask, const char *wanted, const char *stored)
{
    json_t *from = json_quoted(wanted), *to = json_quoted(stored);
    bool ok = mask_update(type_named(type), mask, from, to, &err);
    assert_gives(from, wanted);
    if (ok)
        return to;
    assert_gives(to, stored);
    return NULL;
}

static void test_selecting_fields(void **state)
{
    assert_gives(pick("CustomJob", "*", job), job);
    assert_gives(pick("CustomJob", "", job), job);
    assert_gives(pick("CustomJob", "display_name, jobSpec.network,state,error.code", job),
                 "{'displayName': 'd', 'jobSpec': {'network': 'w'}}");
    assert_gives(
        pick("CustomJob", "jobSpec.network,jobSpec,jobSpec.network,labels.*,name,displayName", job),
        job);
    assert_gives(pick("CustomJob", "jobSpec.scheduling.timeout,labels.none", job), "{}");
}

static void test_selecting_keys_and_elements(void **state)
{
    assert_gives(pick("CustomJob", "labels.`a.b`,labels.costCentre", job),
                 "{'labels': {'a.b': '2', 'cost_centre': '1'}}");
    assert_gives(pick("CustomJob", "labels.`costCentre`", job), "{}");
    const char *counts = "{'jobSpec': {'workerPoolSpecs': [{}, {'replicaCount': '2'}]}}";
    assert_gives(pick("CustomJob", "jobSpec.workerPoolSpecs.*.replicaCount", job), counts);
    assert_gives(pick("CustomJob", "job_spec.worker_pool_specs.replica_count", job), counts);
    assert_gives(pick("ExplanationMetadata", "inputs.*.modality",
                      "{'inputs': {'a': {'modality': 'm', 'groupName': 'g'}, 'b': {}}}"),
                 "{'inputs': {'a': {'modality': 'm'}, 'b': {}}}");
    /* As the SDK lists pipeline jobs. */
    assert_gives(pick("PipelineJob", "pipeline_spec.pipeline_info",
                      "{'pipelineSpec': {'pipelineInfo': {'name': 'p'}, 'root': {}}}"),
                 "{'pipelineSpec': {'pipelineInfo': {'name': 'p'}}}");
}

static void test_a_bad_mask_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {"name,lables",
         "the mask \"name,lables\": CustomJob has no field \"lables\"; did you mean"},
        {"name.x", "\"x\" follows a field that has no parts"},
        {"createTime.seconds", "has no parts"},
        {"labels.a.b", "has no parts"},
        {"name,,labels", "a name is missing"},
        {"jobSpec.", "a name is missing"},
        {"labels.`a", "a backtick is not closed"},
        {"labels.`a`b", "a dot or a comma must follow"},
        {"*.name", "has no field \"*\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_invalid(pick("CustomJob", cases[i][0], job), cases[i][1]);
        assert_invalid(update("CustomJob", cases[i][0], "{}", job), cases[i][1]);
    }
    assert_invalid(update("CustomJob", "jobSpec.workerPoolSpecs.*.replicaCount", "{}", job),
                   "every element of workerPoolSpecs");

    struct buf wide = BUF_WITH_LIMIT(MIB), deep = BUF_WITH_LIMIT(MIB);
    for (size_t i = 0; i <= MASK_MAX_PATHS; i++) {
        buf_add(&wide, SLICE("title,"));
        buf_add(&deep, SLICE("items."));
    }
    assert_invalid(pick("Schema", buf_string(&wide), "{}"), "more than 1000 paths");
    assert_invalid(pick("Schema", buf_string(&deep), "{}"), "more than 32 parts");
    buf_fini(&wide);
    buf_fini(&deep);
}

static void test_an_update_sets_and_clears_what_is_masked(void **state)
{
    const char *stored = "{'displayName': 'a', 'description': 'b', 'labels': {'x': '1', 'y': '2'}}";
    const char *wanted = "{'displayName': 'c', 'labels': {'z': '3'}}";
    assert_gives(update("Model", "display_name,description", wanted, stored),
                 "{'displayName': 'c', 'labels': {'x': '1', 'y': '2'}}");
    assert_gives(update("Model", "", wanted, stored),
                 "{'displayName': 'c', 'description': 'b', 'labels': {'z': '3'}}");
    assert_gives(update("Model", "*", wanted, stored), wanted);
    assert_gives(update("Model", "labels.x,labels.z", wanted, "{'labels': {'x': '1', 'y': '2'}}"),
                 "{'labels': {'y': '2', 'z': '3'}}");
    assert_gives(update("Model", "labels.x", "{}", "{'labels': {'x': '1'}}"), "{}");
    assert_gives(update("CustomJob", "jobSpec.network,jobSpec.scheduling.timeout",
                        "{'jobSpec': {'network': 'n', 'tensorboard': 't'}}", "{}"),
                 "{'jobSpec': {'network': 'n'}}");
}

static void test_setting_one_of_a_oneof_clears_the_others(void **state)
{
    const char *package = "{'pythonPackageSpec': {'pythonModule': 'm'}}";
    const char *container = "{'containerSpec': {'imageUri': 'i'}}";
    assert_gives(update("WorkerPoolSpec", "containerSpec", container, package), container);
    assert_gives(update("WorkerPoolSpec", "containerSpec.imageUri", container, package), container);
    assert_gives(update("WorkerPoolSpec", "containerSpec.args", container, package), package);
    assert_gives(update("RagFile", "*", "{'slackSource': {}}", "{'gcsSource': {}}"),
                 "{'slackSource': {}}"); /* even one that is output-only */
}

static void test_output_only_fields_are_left_alone(void **state)
{
    const char *stored = "{'name': 'n', 'state': 'JOB_STATE_RUNNING'}";
    const char *wanted = "{'state': 'JOB_STATE_FAILED', 'error': {'code': 2}}";
    assert_gives(update("CustomJob", "*", wanted, stored), stored);
    assert_gives(update("CustomJob", "", wanted, stored), stored);
    assert_gives(update("CustomJob", "name,state,error.code", wanted, stored), stored);
    assert_gives(update("Endpoint", "privateServiceConnectConfig",
                        "{'privateServiceConnectConfig': {'projectAllowlist': ['p']}}",
                        "{'privateServiceConnectConfig': {'serviceAttachment': 's'}}"),
                 "{'privateServiceConnectConfig': {'projectAllowlist': ['p'], "
                 "'serviceAttachment': 's'}}");
    assert_gives(update("PersistentResource", "resourcePools",
                        "{'resourcePools': [{'id': 'a', 'usedReplicaCount': '9'}]}", "{}"),
                 "{'resourcePools': [{'id': 'a'}]}");
}

static void test_an_immutable_field_may_only_be_repeated(void **state)
{
    const char *stored = "{'displayName': 'a', 'artifactUri': 'u'}";
    const char *renamed = "{'displayName': 'b', 'artifactUri': 'u'}";
    assert_gives(update("Model", "*", renamed, stored), renamed);
    assert_invalid(update("Model", "displayName,artifactUri", "{'displayName': 'b'}", stored),
                   "artifactUri: this field is immutable");
    assert_invalid(update("Model", "", "{'artifactUri': 'v'}", "{}"), "immutable");
    assert_invalid(update("Model", "containerSpec", "{'containerSpec': {'imageUri': 'b'}}",
                          "{'containerSpec': {'imageUri': 'a'}}"),
                   "containerSpec.imageUri: this field is immutable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_selecting_fields),
        cmocka_unit_test(test_selecting_keys_and_elements),
        cmocka_unit_test(test_a_bad_mask_is_refused),
        cmocka_unit_test(test_an_update_sets_and_clears_what_is_masked),
        cmocka_unit_test(test_setting_one_of_a_oneof_clears_the_others),
        cmocka_unit_test(test_output_only_fields_are_left_alone),
        cmocka_unit_test(test_an_immutable_field_may_only_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
