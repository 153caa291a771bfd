#include "base/json.h"

#include <math.h>

#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

static const struct document_format format = {"sample", 2};

static struct path save_sample(const struct document_format *as)
{
    struct err err;
    struct path path = scratch_path("sample.json");
    json_t *document = document_new(as);
    json_object_update_new(document, json_pack("{s[iif] s{sb sn} ss%}", "list", 1, 2, 0.1, "inner",
                                               "yes", true, "none", "text", "a\0é", (size_t)4));
    assert_ok(document_save(document, path.text, &err));
    json_decref(document);
    return path;
}

static json_t *load_sample(void)
{
    struct err err;
    json_t *document = document_load(&format, save_sample(&format).text, &err);
    assert_ok(document);
    return document;
}

static bool parses(const json_t *document, size_t flags, struct err *err)
{
    char *text = json_dumps(document, flags);
    json_t *parsed = document_parse(&format, slice_of(text), err);
    bool ok = parsed != NULL;
    json_decref(parsed);
    free(text);
    return ok;
}

static void test_a_document_survives_another_spelling(void **state)
{
    struct err err;
    json_t *document = load_sample();
    assert_true(slice_equal(json_slice(json_object_get(document, "text")), SLICE("a\0é")));
    json_array_set_new(json_object_get(document, "list"), 0, json_real(1));
    assert_ok(parses(document, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII, &err));
    json_decref(document);
}

static void test_any_edit_is_found(void **state)
{
    static const char *const edits[] = {
        "{\"list\": [2, 1, 0.1]}",
        "{\"list\": [1, 2, 0.10000000000000002]}",
        "{\"list\": [[1, 2], 0.1]}",
        "{\"inner\": {\"yes\": null, \"none\": true}}",
        "{\"inner\": {\"yes\": true, \"none\": null, \"checksum\": 0}}",
        "{\"text\": \"a\"}",
        "{\"extra\": {}}",
        "{\"format_version\": 1}",
        "{\"format_version\": 9}",
        "{\"format\": \"simple\"}",
        "{\"checksum\": null}",
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        struct err err;
        json_t *document = load_sample();
        assert_int_equal(json_object_update_new(document, json_loads(edits[i], 0, NULL)), 0);
        assert_fails(parses(document, 0, &err), ERR_DATA_LOSS, "checksum");
        json_decref(document);
    }
}

static void test_any_truncation_is_found(void **state)
{
    struct err err;
    struct buf text = disk_contents(save_sample(&format).text);
    for (size_t size = 0; size < text.size - strlen("\n"); size++)
        assert_fails(document_parse(&format, (struct slice){text.data, size}, &err), ERR_DATA_LOSS,
                     "truncated");
    buf_fini(&text);
}

static void test_older_versions_load_and_newer_ones_ask_for_an_upgrade(void **state)
{
    struct err err;
    struct path path = save_sample(&(struct document_format){"sample", 1});
    json_t *document = document_load(&format, path.text, &err);
    assert_ok(document);
    json_decref(document);

    save_sample(&(struct document_format){"sample", 3});
    assert_fails(document_load(&format, path.text, &err), ERR_UNIMPLEMENTED,
                 "sample.json: it has format version 3, and this release reads up to 2; upgrade");
    save_sample(&(struct document_format){"other", 1});
    assert_fails(document_load(&format, path.text, &err), ERR_FAILED_PRECONDITION, "\"sample\"");
}

static void test_getters_forgive_absent_and_mistyped_members(void **state)
{
    struct err err;
    json_t *object = json_pack("{ss si si}", "word", "w", "count", 7, "negative", -7);
    assert_string_equal(json_get_string(object, "count"), "");
    assert_string_equal(json_get_string(NULL, "word"), "");
    assert_int_equal(json_get_count(object, "count"), 7);
    assert_int_equal(json_get_count(object, "negative"), 0);
    assert_true(json_get_number(object, "word") == 0);
    assert_fails(json_read(object, &err, "{sn}", "absent"), ERR_DATA_LOSS, "absent");
    json_decref(object);
}

static void test_awkward_values_still_make_valid_json(void **state)
{
    assert_true(json_is_null(json_of_double(NAN)) && json_is_null(json_of_double(-INFINITY)));
    json_t *string = json_of_slice(SLICE("\xff\xfe"));
    assert_slice_is(json_slice(string), "\\xff\\xfe");
    json_decref(string);

    struct buf out = BUF_WITH_LIMIT(KIB);
    json_add_quoted(&out, SLICE("\"\\\n\0é\xff"));
    assert_string_equal(buf_string(&out), "\"\\\"\\\\\\u000a\\u0000é\ufffd\"");
    buf_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_document_survives_another_spelling),
        cmocka_unit_test(test_any_edit_is_found),
        cmocka_unit_test(test_any_truncation_is_found),
        cmocka_unit_test(test_older_versions_load_and_newer_ones_ask_for_an_upgrade),
        cmocka_unit_test(test_getters_forgive_absent_and_mistyped_members),
        cmocka_unit_test(test_awkward_values_still_make_valid_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
