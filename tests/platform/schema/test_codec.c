/* What clients may send and how it is refused. test_schema.py compares the rest with Python. */
#include "platform/schema/codec.h"

#include "base/protowire.h"
#include "support/messages.h"

#define URL "type.googleapis.com/google."
#define VALUE "google.protobuf.Value"
#define OPERATION "google.longrunning.Operation"

static struct err err;

static json_t *read_json(const char *type, const char *text)
{
    char *quoted = with_double_quotes(text);
    json_t *json = codec_parse_json(slice_of(quoted), &err);
    json_t *message = json ? codec_from_json(type_named(type), json, &err) : NULL;
    json_decref(json);
    free(quoted);
    return message;
}

static json_t *decode(const char *type, struct slice bytes)
{
    return codec_decode(type_named(type), API_V1, bytes, &err);
}

static bool encodes_as(const char *type, enum api_version version, const char *text,
                       struct slice expected)
{
    json_t *message = json_quoted(text);
    struct buf out = BUF_WITH_LIMIT(KIB);
    bool ok = codec_encode(type_named(type), version, message, &out, &err);
    require(!ok || slice_equal(buf_slice(&out), expected));
    buf_fini(&out);
    json_decref(message);
    return ok;
}

static void test_every_spelling_gives_one_form(void **state)
{
    assert_gives(read_json("CustomJobSpec",
                           "{'worker_pool_specs': [{}, {'replica_count': 1.0, 'machineSpec': "
                           "{'acceleratorCount': '2', 'acceleratorType': 5}}], 'network': '', "
                           "'enableWebAccess': false, 'models': [], 'tensorboard': null, "
                           "'scheduling': {'timeout': '1.5s', 'strategy': '0'}}"),
                 "{'workerPoolSpecs': [{}, {'replicaCount': '1', 'machineSpec': "
                 "{'acceleratorCount': 2, 'acceleratorType': 'NVIDIA_TESLA_T4'}}], "
                 "'scheduling': {'timeout': '1.500s'}}");
    assert_gives(read_json("CustomJob", "{'endTime': '2030-01-31T10:00:00+01:00', 'state': 99}"),
                 "{'endTime': '2030-01-31T09:00:00.000000Z', 'state': 99}");
    assert_gives(read_json("Blob", "{'data': '-_8'}"), "{'data': '+/8='}");
    assert_gives(read_json("GenerationConfig", "{'temperature': 0, 'topP': '0.1'}"),
                 "{'temperature': 0, 'topP': 0.1}");
}

static void test_an_int64_never_goes_through_a_double(void **state)
{
    assert_gives(read_json("Int64Array", "{'values': [9007199254740993, '-9223372036854775808']}"),
                 "{'values': ['9007199254740993', '-9223372036854775808']}");
    assert_invalid(read_json("Int64Array", "{'values': [1, 9007199254740993.0]}"),
                   "values[1]: expected a whole number");
    assert_invalid(read_json("Int64Array", "{'values': ['9223372036854775808']}"),
                   "to 9223372036854775807");
    assert_invalid(read_json("Int64Array", "{'values': [1.5]}"), "not 1.5");
    assert_invalid(read_json("google.protobuf.UInt64Value", "'18446744073709551616'"), "from 0 to");
    assert_invalid(read_json("google.protobuf.UInt32Value", "-1"), "from 0 to 4294967295");
}

static void test_the_numbers_of_a_value_are_doubles(void **state)
{
    assert_gives(read_json(VALUE, "[2.0, 0.5, 9007199254740993, 100000000000000000000, null]"),
                 "[2, 0.5, 9007199254740992.0, 1e20, null]");
    assert_gives(decode(VALUE, SLICE("\x11\0\0\0\0\0\0\xf8\x7f")), "'NaN'");
    assert_gives(decode(VALUE, SLICE("\x11\0\0\0\0\0\0\xf0\xff")), "'-Infinity'");
    assert_gives(decode(VALUE, SLICE("")), "null");
    assert_gives(read_json("Model", "{'metadata': null}"), "{'metadata': null}");
    assert_gives(read_json("PartialArg", "{'nullValue': 0}"), "{'nullValue': null}");
    assert_ok(encodes_as(VALUE, API_V1, "-0.0", SLICE("\x11\0\0\0\0\0\0\0\x80")));
    assert_invalid(read_json(VALUE, "[NaN]"), "at byte 1: JSON has no NaN");
}

static void test_bad_json_is_refused_with_its_place(void **state)
{
    static const char *const cases[][2] = {
        {"{'dispayName': 'x'}",
         "CustomJob has no field \"dispayName\"; did you mean \"displayName"},
        {"{'display_nam': 'x'}", "did you mean \"display_name\""},
        {"{'jobSpec': {'teleport': 1}}", "jobSpec: CustomJobSpec has no field \"teleport\"; the "
                                         "client may be newer than this server"},
        {"{'displayName': 'a', 'display_name': 'b'}", "displayName: it is given a second time"},
        {"{'name': 'a', 'name': 'b'}", "a key is repeated"},
        {"{'name': 7}", "name: expected a string, not 7"},
        {"{'name': 'a\\u0000'}", "name: the text holds a NUL"},
        {"{'labels': {'a\\u0000': ''}}", "a key holds a NUL"},
        {"{'labels': {'team': null}}", "labels[\"team\"]: expected a string, not null"},
        {"{'labels': []}", "labels: expected an object, not a list"},
        {"{'satisfiesPzs': 'true'}", "expected true or false"},
        {"{'state': 'JOB_STATE_RUNING'}", "did you mean \"JOB_STATE_RUNNING\""},
        {"{'endTime': '2030-02-30T00:00:00Z'}", "endTime: expected a time"},
        {"{'endTime': '0001-01-01T00:00:00+01:00'}", "endTime: expected a time"},
        {"{'jobSpec': {'scheduling': {'timeout': '5m'}}}",
         "scheduling.timeout: expected a duration"},
        {"{'jobSpec': {'scheduling': {'timeout': '315576000001s'}}}", "expected a duration"},
        {"{'jobSpec': {'workerPoolSpecs': {}}}", "expected a list, not an object"},
        {"{'jobSpec': {'workerPoolSpecs': [{}, {'containerSpec': {}, 'pythonPackageSpec': {}}]}}",
         "jobSpec.workerPoolSpecs[1]: only one of containerSpec and pythonPackageSpec"},
        {"{'error': {'details': [{'a': 1}]}}", "error.details[0]: an Any needs \"@type\""},
        {"{'error': {'details': [{'@type': 'x/y'}]}}", "\"x/y\" is not the URL of a type"},
        {"[]", "expected an object, not a list"},
        {"{} {}", "more text follows"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_invalid(read_json("CustomJob", cases[i][0]), cases[i][1]);
    assert_invalid(read_json("GenerationConfig", "{'topP': 1e39}"), "fits a float");
    assert_invalid(read_json("Blob", "{'data': '*'}"), "data: expected bytes in base64");
}

static void test_bad_protobuf_is_refused_with_its_place(void **state)
{
    assert_invalid(decode("CustomJob", SLICE("\x22\x03\xf8\x3e\x01")),
                   "jobSpec: CustomJobSpec has no field number 1007; the client may be newer");
    assert_invalid(decode("CustomJob", SLICE("\x12\x02z\xff")),
                   "displayName: the text is not UTF-8");
    assert_invalid(decode("CustomJob", SLICE("\x12\x02z\0")), "displayName: the text holds a NUL");
    assert_invalid(decode("CustomJob", SLICE("\x10\x01")),
                   "displayName: it has wire type 0, not 2");
    assert_invalid(decode("CustomJob", SLICE("\x22\x02\x0a\x05")), "jobSpec: the protobuf is cut");
    assert_invalid(decode("CustomJob", SLICE("\x22\x02\x0a\x02\x22\x02\x28\x01")), "cut short");
    assert_invalid(decode("CustomJob", SLICE("\x32\x06\x10\xff\xff\xff\xff\x0f")),
                   "createTime: 0 seconds and -1 nanos are not a valid Timestamp");
    assert_invalid(decode("DoubleArray", SLICE("\x0a\x03xyz")), "values: the protobuf is cut");
    assert_gives(decode(VALUE, SLICE("\x1a\x02z\0")), "'z\\u0000'");
}

static void test_repeats_merge(void **state)
{
    assert_gives(decode("Int64Array", SLICE("\x08\x01\x0a\x02\x02\x03\x08\x04")),
                 "{'values': ['1', '2', '3', '4']}");
    assert_gives(decode("CustomJob", SLICE("\x12\x01x\x32\x02\x08\x01\x12\x00\x32\x02\x10\x05")),
                 "{'createTime': '1970-01-01T00:00:01.000000005Z'}");
    assert_gives(decode("WorkerPoolSpec", SLICE("\x32\x03\x0a\x01x\x3a\x00\x32\x03\x12\x01y")),
                 "{'containerSpec': {'command': ['y']}}");
}

static void test_a_mask_keeps_its_spelling(void **state)
{
    assert_gives(decode("google.protobuf.FieldMask", SLICE("\x0a\x03x_y\x0a\x05m.k_z")),
                 "'x_y,m.k_z'");
    assert_ok(
        encodes_as("google.protobuf.FieldMask", API_V1, "'xY,z'", SLICE("\x0a\x03x_y\x0a\x01z")));
}

static void test_an_any_has_each_of_its_forms(void **state)
{
    assert_gives(
        read_json("google.protobuf.Any", "{'@type': '" URL "protobuf.Empty', 'value': {}}"),
        "{'@type': '" URL "protobuf.Empty'}");
    assert_gives(
        read_json("google.protobuf.Any", "{'value': '01s', '@type': '" URL "protobuf.Duration'}"),
        "{'@type': '" URL "protobuf.Duration', 'value': '1s'}");
    assert_invalid(read_json("google.protobuf.Any", "{'@type': '" URL "protobuf.Duration'}"),
                   "has \"@type\" and \"value\"");
}

static void test_v1beta1_has_numbers_of_its_own(void **state)
{
    const struct message_type *search = type_named("EnterpriseWebSearch");
    const char *message = "{'blockingConfidence': 'BLOCK_LOW_AND_ABOVE'}";
    assert_gives(codec_decode(search, API_V1, SLICE("\x10\x1e"), &err), message);
    assert_gives(codec_decode(search, API_V1BETA1, SLICE("\x20\x1e"), &err), message);
    assert_invalid(codec_decode(search, API_V1BETA1, SLICE("\x10\x1e"), &err), "number 2");
    assert_ok(encodes_as("EnterpriseWebSearch", API_V1BETA1, message, SLICE("\x20\x1e")));
    assert_ok(encodes_as("Model", API_V1BETA1, "{'pipelineJob': 'p'}", SLICE("")));

    assert_gives(read_json("PredictRequestResponseLoggingConfig", "{'enableOtelLogging': false}"),
                 "{}");
    assert_invalid(read_json("PredictRequestResponseLoggingConfig", "{'enableOtelLogging': true}"),
                   "enableOtelLogging: only v1beta1 has this field");
}

static void test_an_operation_stays_in_the_version_that_began_it(void **state)
{
    const char *beta =
        "{'response': {'@type': '" URL "cloud.aiplatform.v1beta1.EnterpriseWebSearch',"
        "'blockingConfidence': 'BLOCK_LOW_AND_ABOVE'}, 'metadata': {'@type': '" URL
        "cloud.aiplatform.v1beta1.Model'}}";
    json_t *operation =
        json_quoted("{'response': {'@type': '" URL "cloud.aiplatform.v1.EnterpriseWebSearch',"
                    "'blockingConfidence': 'BLOCK_LOW_AND_ABOVE'}, 'metadata': {'@type': '" URL
                    "cloud.aiplatform.v1.Model', 'pipelineJob': 'p'}}");
    json_t *stored = codec_in_version(type_named(OPERATION), API_V1BETA1, operation);
    assert_gives(codec_in_version(type_named(OPERATION), API_V1, stored), beta);

    struct buf first = BUF_WITH_LIMIT(KIB), polled = BUF_WITH_LIMIT(KIB);
    assert_ok(codec_encode(type_named(OPERATION), API_V1BETA1, operation, &first, &err));
    assert_ok(codec_encode(type_named(OPERATION), API_V1, stored, &polled, &err));
    assert_true(slice_equal(buf_slice(&first), buf_slice(&polled)));
    assert_non_null(memmem(polled.data, polled.size, "Search\x12\x02\x20\x1e", 10));
    assert_gives(decode(OPERATION, buf_slice(&polled)), beta);
    buf_fini(&first);
    buf_fini(&polled);
    json_decref(stored);
    json_decref(operation);
}

static void test_what_the_server_builds_is_checked_too(void **state)
{
    assert_ok(encodes_as("WorkerPoolSpec", API_V1, "{'replicaCount': 3, 'diskSpec': null}",
                         SLICE("\x10\x03")));
    assert_invalid(encodes_as("CustomJob", API_V1, "{'nmae': 'x'}", SLICE("")),
                   "no field \"nmae\"");
    assert_invalid(encodes_as("CustomJob", API_V1, "{'error': {'message': 1}}", SLICE("")),
                   "error.message: expected a string");

    json_t *message = json_quoted("{'jobSpec': {'network': 'too long'}}");
    struct buf out = BUF_WITH_LIMIT(8);
    assert_fails(codec_encode(type_named("CustomJob"), API_V1, message, &out, &err),
                 ERR_RESOURCE_EXHAUSTED, "over the limit");
    buf_fini(&out);
    json_decref(message);
}

/* A Schema whose items are a Schema, `depth` in all. */
static void add_schema(struct buf *out, unsigned depth)
{
    if (depth == 1)
        return;
    size_t opened = protowire_open(out, 2);
    add_schema(out, depth - 1);
    protowire_close(out, opened);
}

static void test_both_readers_have_the_same_limit_on_depth(void **state)
{
    struct buf bytes = BUF_WITH_LIMIT(MIB);
    add_schema(&bytes, CODEC_MAX_DEPTH);
    json_t *deepest = decode("Schema", buf_slice(&bytes));
    assert_ok(deepest);
    json_t *again = codec_from_json(type_named("Schema"), deepest, &err);
    assert_ok(json_equal(again, deepest));

    json_t *deeper = json_pack("{so}", "items", deepest);
    assert_invalid(codec_from_json(type_named("Schema"), deeper, &err), "more than 90 deep");
    buf_clear(&bytes);
    assert_ok(codec_encode(type_named("Schema"), API_V1, deeper, &bytes, &err));
    assert_invalid(decode("Schema", buf_slice(&bytes)), "more than 90 deep");

    buf_clear(&bytes);
    for (size_t i = 0; i < 100000; i++)
        buf_add_char(&bytes, '[');
    assert_invalid(codec_parse_json(buf_slice(&bytes), &err), "deep");
    buf_fini(&bytes);
    json_decref(again);
    json_decref(deeper);
}

static struct buf repeat(struct slice part, size_t count)
{
    struct buf out = BUF_WITH_LIMIT(16 * MIB);
    for (size_t i = 0; i < count; i++)
        buf_add(&out, part);
    return out;
}

static void test_a_small_input_cannot_fill_memory(void **state)
{
    struct buf bytes = repeat(SLICE("\x0a\x00"), 400000);
    assert_invalid(decode("CustomJobSpec", buf_slice(&bytes)), "too many values");
    buf_fini(&bytes);

    struct buf text = repeat(SLICE(",{}"), 400000);
    text.data[0] = '[';
    buf_add_char(&text, ']');
    assert_invalid(codec_parse_json(buf_slice(&text), &err), "too many values");
    buf_fini(&text);
}

/* Merging by copying what had been read so far would take hours. */
static void test_a_message_in_many_parts_takes_linear_time(void **state)
{
    struct buf bytes = repeat(SLICE("\x32\x03\x1a\x01x"), 200000);
    json_t *pool = decode("WorkerPoolSpec", buf_slice(&bytes));
    assert_ok(pool);
    assert_int_equal(
        json_array_size(json_object_get(json_object_get(pool, "containerSpec"), "args")), 200000);
    json_decref(pool);
    buf_fini(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_spelling_gives_one_form),
        cmocka_unit_test(test_an_int64_never_goes_through_a_double),
        cmocka_unit_test(test_the_numbers_of_a_value_are_doubles),
        cmocka_unit_test(test_bad_json_is_refused_with_its_place),
        cmocka_unit_test(test_bad_protobuf_is_refused_with_its_place),
        cmocka_unit_test(test_repeats_merge),
        cmocka_unit_test(test_a_mask_keeps_its_spelling),
        cmocka_unit_test(test_an_any_has_each_of_its_forms),
        cmocka_unit_test(test_v1beta1_has_numbers_of_its_own),
        cmocka_unit_test(test_an_operation_stays_in_the_version_that_began_it),
        cmocka_unit_test(test_what_the_server_builds_is_checked_too),
        cmocka_unit_test(test_both_readers_have_the_same_limit_on_depth),
        cmocka_unit_test(test_a_small_input_cannot_fill_memory),
        cmocka_unit_test(test_a_message_in_many_parts_takes_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
