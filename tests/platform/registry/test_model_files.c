/* What is told from a model's files: its framework, and its packages. */
#include "platform/registry/frameworks.h"
#include "platform/registry/testimony.h"
#include "support/test.h"

/* The image, or else the message. */
static const char *image_for(const char *names, struct err *err)
{
    json_t *files = json_array();
    for (struct slice rest = slice_of(names); rest.size;)
        json_array_append_new(
            files, json_pack("{so}", "name", json_of_slice(slice_take_until(&rest, ' '))));
    const struct model_framework *framework = framework_detect(files, err);
    json_decref(files);
    return framework ? framework->image : err->message;
}

static void the_surest_name_picks_the_image(void **state)
{
    static const char *const cases[][2] = {
        {"model.json weights.safetensors model.onnx", "trainyard"},
        {"model.json", "trainyard/xgboost"},
        {"model.json model.pkl", "trainyard/sklearn"},
        {"model.bst model.pkl", "trainyard/xgboost"},
        {"net.pt scaler.joblib", "trainyard/pytorch"},
        {"3/saved_model.pb 3/variables/variables.index", "trainyard/tensorflow"},
        {"._net.pt net.onnx old/model.joblib", "trainyard/onnx"},
        {"forest.pkl", "trainyard/sklearn"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(image_for(cases[i][0], &err), cases[i][1]);
    assert_non_null(strstr(image_for("model.onnx model.pt", &err), "\"model.onnx\" one of ONNX"));
    assert_non_null(strstr(image_for("notes.txt", &err), "no file is named like a model"));
}

static void assert_pins(struct slice text, const char *expected)
{
    json_t *pins = requirements_pins(text);
    char *dumped = json_dumps(pins, JSON_COMPACT);
    assert_string_equal(dumped, expected);
    free(dumped);
    json_decref(pins);
}

static void only_exact_pins_are_read(void **state)
{
    assert_pins(SLICE("# a==1\n-e git+ssh://host/b==2\nc>=3\nd==4.*\ne @ file:///e==5\nf\n"), "{}");
    assert_pins(SLICE("Scikit_Learn[all] == 1.5.2 ; python_version > '3'  # why\n"
                      "torch===2.4.0+cpu \\\n    --hash=sha256:00\n"),
                "{\"scikit-learn\":\"1.5.2\",\"torch\":\"2.4.0+cpu\"}");
}

static void requirements_are_read_however_they_were_saved(void **state)
{
    const struct slice forms[] = {
        SLICE("x==1\r\ny==2"),
        SLICE("x==1\ry==2\r"),
        SLICE("\xEF\xBB\xBFx==1\ny==2\n"),
        SLICE("\xFF\xFEx\0=\0=\0001\0\r\0\n\0y\0=\0=\0002\0"),
        SLICE("\xFE\xFF\0x\0=\0=\0001\0\n\0y\0=\0=\0002"),
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_pins(forms[i], "{\"x\":\"1\",\"y\":\"2\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_surest_name_picks_the_image),
        cmocka_unit_test(only_exact_pins_are_read),
        cmocka_unit_test(requirements_are_read_however_they_were_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
