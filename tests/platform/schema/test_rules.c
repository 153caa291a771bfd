#include "platform/schema/rules.h"

#include "support/messages.h"

static struct err err;

static const struct field_rule job_rules[] = {
    {"displayName", HONOURED},
    {"encryptionSpec", REFUSED, "encrypt the disk instead"},
    {"jobSpec.workerPoolSpecs", HONOURED},
    {"jobSpec.workerPoolSpecs.diskSpec", HARMLESS, "there is one disk"},
    {"jobSpec.workerPoolSpecs.machineSpec.tpuTopology", REFUSED, "there are no TPUs"},
    {"jobSpec.workerPoolSpecs.pythonPackageSpec", REFUSED, "use a container"},
    {"jobSpec.scheduling", HARMLESS, "jobs start at once"},
    {0},
};

static json_t *apply(const char *type, const struct field_rule *rules, const char *text)
{
    json_t *message = json_quoted(text);
    if (rules_apply(type_named(type), rules, message, &err))
        return message;
    json_decref(message);
    return NULL;
}

#define assert_refused(text, words)                                                                \
    assert_fails(apply("CustomJob", job_rules, text), ERR_UNIMPLEMENTED, words)

static void test_honoured_and_harmless_fields_stay(void **state)
{
    const char *job = "{'displayName': 'x', 'jobSpec': {'scheduling': {'strategy': 99}, "
                      "'workerPoolSpecs': [{}, {'diskSpec': {'bootDiskSizeGb': 9}, "
                      "'machineSpec': {'machineType': 'm'}}]}}";
    assert_gives(apply("CustomJob", job_rules, job), job);
}

static void test_output_only_fields_go_at_any_depth(void **state)
{
    static const struct field_rule rules[] = {{"resourcePools", HONOURED}, {0}};
    assert_gives(
        apply("PersistentResource", rules,
              "{'state': 'RUNNING', 'resourcePools': [{'id': 'a', 'usedReplicaCount': '1'}]}"),
        "{'resourcePools': [{'id': 'a'}]}");
}

static void test_a_refusal_gives_the_place_and_the_reason(void **state)
{
    assert_refused("{'encryptionSpec': {'kmsKeyName': 'k'}}",
                   "encryptionSpec: this field is not supported: encrypt the disk instead");
    assert_refused(
        "{'jobSpec': {'workerPoolSpecs': [{}, {'machineSpec': {'tpuTopology': 't'}}]}}",
        "jobSpec.workerPoolSpecs[1].machineSpec.tpuTopology: this field is not supported");
    assert_refused("{'jobSpec': {'workerPoolSpecs': [{'machineSpec': {'acceleratorType': 99}}]}}",
                   "acceleratorType: the value 99 is not known; the client may be newer");
}

static void test_a_field_with_no_rule_is_refused(void **state)
{
    assert_refused("{'labels': {'a': 'b'}}", "labels: this field is not supported");
    assert_refused("{'jobSpec': {'network': 'n'}}", "jobSpec.network: this field is not supported");

    static const struct field_rule rules[] = {{"metadata", HONOURED}, {0}};
    assert_fails(apply("Model", rules, "{'metadataSchemaUri': 'u'}"), ERR_UNIMPLEMENTED,
                 "metadataSchemaUri");
}

static void test_an_empty_message_asks_for_nothing_unless_it_is_a_choice(void **state)
{
    assert_gives(apply("CustomJob", job_rules,
                       "{'encryptionSpec': {}, 'jobSpec': {'baseOutputDirectory': {}}}"),
                 "{'jobSpec': {}}");
    assert_refused("{'jobSpec': {'workerPoolSpecs': [{'pythonPackageSpec': {}}]}}",
                   "use a container");
}

static void add_rule(void *out, const struct field_rule *rule)
{
    require(rule->note || rule->treatment == HONOURED);
    buf_printf(out, "%c%s ", "+~-"[rule->treatment], rule -> path);
}

static void test_the_list_covers_every_field_that_a_client_sets(void **state)
{
    static const struct field_rule rules[] = {
        {"studySpec.metrics.safetyConfig", REFUSED, "no"},
        {"studySpec", HONOURED},
        {"displayName", HARMLESS, "fine"},
        {0},
    };
    static const struct field_rule inner[] = {{"scheduling.timeout", HONOURED}, {0}};
    struct buf out = BUF_WITH_LIMIT(MIB);
    assert_ok(rules_list(type_named("Study"), rules, add_rule, &out, &err));
    assert_string_equal(buf_string(&out),
                        "~displayName +studySpec -studySpec.metrics.safetyConfig ");

    buf_clear(&out);
    assert_ok(rules_list(type_named("CustomJobSpec"), inner, add_rule, &out, &err));
    assert_non_null(strstr(buf_string(&out), " -workerPoolSpecs +scheduling.timeout "
                                             "-scheduling.restartJobOnWorkerRestart "));
    buf_fini(&out);
}

static void test_a_mistaken_rule_is_caught(void **state)
{
    static const char *const paths[] = {"jobSpec.netwrok", "display_name", "labels.a", "jobSpec.",
                                        ""};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const struct field_rule rules[] = {{paths[i], HONOURED}, {0}};
        assert_fails(rules_list(type_named("CustomJob"), rules, add_rule, NULL, &err), ERR_INTERNAL,
                     "names no field");
    }
    static const struct field_rule twice[] = {{"labels", HONOURED}, {"labels", HONOURED}, {0}};
    assert_fails(rules_list(type_named("CustomJob"), twice, add_rule, NULL, &err), ERR_INTERNAL,
                 "has two rules");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_honoured_and_harmless_fields_stay),
        cmocka_unit_test(test_output_only_fields_go_at_any_depth),
        cmocka_unit_test(test_a_refusal_gives_the_place_and_the_reason),
        cmocka_unit_test(test_a_field_with_no_rule_is_refused),
        cmocka_unit_test(test_an_empty_message_asks_for_nothing_unless_it_is_a_choice),
        cmocka_unit_test(test_the_list_covers_every_field_that_a_client_sets),
        cmocka_unit_test(test_a_mistaken_rule_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
