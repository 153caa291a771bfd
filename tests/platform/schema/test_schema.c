#include "platform/schema/schema.h"

#include "platform/schema/tables.h"
#include "support/messages.h"

static const struct message_field *field_of(const char *type, const char *name)
{
    const struct message_field *field = message_field_find(type_named(type), slice_of(name));
    require(field);
    return field;
}

static struct field_facts facts_of(const char *type, const char *name)
{
    return message_field_facts(field_of(type, name));
}

static void test_every_type_and_field_is_found_by_its_names(void **state)
{
    for (size_t i = 0; i < schema_type_count; i++) {
        const struct message_type *type = &schema_types[i];
        assert_ptr_equal(message_type_find(slice_of(message_type_name(type))), type);
        for (size_t j = 0; j < message_field_count(type); j++) {
            const struct message_field *field = message_field_at(type, j);
            struct field_facts facts = message_field_facts(field);
            assert_ptr_equal(message_field_find(type, slice_of(facts.json_name)), field);
            assert_ptr_equal(message_field_find(type, slice_of(facts.proto_name)), field);
        }
    }
}

static void test_only_whole_names_are_found(void **state)
{
    assert_ptr_equal(message_type_find(SLICE(VERTEX_V1BETA1 "Model")), type_named("Model"));
    assert_null(message_type_find(SLICE(VERTEX_V1 "Mode")));
    assert_null(message_type_find(SLICE(VERTEX_V1 "Model\0")));
    assert_null(message_type_find((struct slice){0}));
    assert_null(message_field_find(type_named("Model"), SLICE("nam")));
    assert_null(message_field_find(type_named("Model"), SLICE("")));
    assert_string_equal(facts_of("Schema", "type").proto_name, "type"); /* type_ in Python */
}

static void test_a_field_says_what_it_holds(void **state)
{
    assert_int_equal(facts_of("CustomJob", "state").kind, VALUE_ENUM);
    assert_int_equal(facts_of("CustomJob", "create_time").kind, VALUE_TIMESTAMP);
    assert_int_equal(facts_of("Scheduling", "timeout").kind, VALUE_DURATION);
    assert_int_equal(facts_of("Scheduling", "disableRetries").kind, VALUE_BOOLEAN);
    assert_int_equal(facts_of("WorkerPoolSpec", "replicaCount").kind, VALUE_LONG);
    assert_int_equal(facts_of("MachineSpec", "acceleratorCount").kind, VALUE_NUMBER);
    assert_int_equal(facts_of("Model", "metadata").kind, VALUE_JSON);
    assert_int_equal(facts_of("Blob", "data").kind, VALUE_BYTES);
    assert_int_equal(facts_of("ListModelsRequest", "readMask").kind, VALUE_STRING);
    assert_int_equal(facts_of("StudySpec.StudyStoppingConfig", "minNumTrials").kind, VALUE_NUMBER);

    struct field_facts labels = facts_of("CustomJob", "labels");
    assert_true(labels.is_map && !labels.is_list && labels.kind == VALUE_STRING && !labels.type);
    struct field_facts pools = facts_of("CustomJobSpec", "workerPoolSpecs");
    assert_true(pools.is_list && pools.kind == VALUE_MESSAGE);
    assert_ptr_equal(pools.type, type_named("WorkerPoolSpec"));
}

static void test_a_field_says_how_it_behaves(void **state)
{
    struct field_facts name = facts_of("CustomJob", "displayName");
    assert_true(name.is_required && !name.is_output_only && !name.is_immutable);
    assert_true(facts_of("CustomJob", "state").is_output_only);
    assert_true(facts_of("MachineSpec", "machineType").is_immutable);
    struct field_facts version = facts_of("Model", "versionId");
    assert_true(version.is_output_only && version.is_immutable);
    assert_true(facts_of("google.logging.v2.LogEntry", "receiveTimestamp").is_output_only);
}

static void test_enums_are_named(void **state)
{
    const struct message_field *job_state = field_of("CustomJob", "state");
    assert_string_equal(message_field_enum_name(job_state, SLICE("3")), "JOB_STATE_RUNNING");
    assert_string_equal(message_field_enum_name(job_state, SLICE("JOB_STATE_FAILED")),
                        "JOB_STATE_FAILED");
    assert_null(message_field_enum_name(job_state, SLICE("RUNNING")));
    assert_null(message_field_enum_name(job_state, SLICE("3.5")));
    assert_null(message_field_enum_name(job_state, SLICE("4294967299")));
    assert_null(message_field_enum_name(field_of("CustomJob", "name"), SLICE("0")));
}

static void test_a_method_says_what_its_operation_carries(void **state)
{
    for (size_t i = 0; i < method_count(); i++) {
        struct method_facts facts = method_facts(method_at(i));
        assert_true(facts.request && facts.response);
        assert_int_equal(!facts.operation_response, !facts.operation_metadata);
        if (facts.operation_response)
            assert_ptr_equal(facts.response, type_named("google.longrunning.Operation"));
    }
    struct method_facts upload =
        method_facts(method_find(SLICE(VERTEX_V1 "ModelService/UploadModel")));
    assert_ptr_equal(upload.operation_response, type_named("UploadModelResponse"));
    assert_ptr_equal(upload.operation_metadata, type_named("UploadModelOperationMetadata"));
    assert_false(upload.is_streaming);
    assert_true(
        method_facts(method_find(SLICE("google.logging.v2.LoggingServiceV2/TailLogEntries")))
            .is_streaming);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_type_and_field_is_found_by_its_names),
        cmocka_unit_test(test_only_whole_names_are_found),
        cmocka_unit_test(test_a_field_says_what_it_holds),
        cmocka_unit_test(test_a_field_says_how_it_behaves),
        cmocka_unit_test(test_enums_are_named),
        cmocka_unit_test(test_a_method_says_what_its_operation_carries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
