/* Which of a KFP component's installs can be done once. test_pipeline_steps_sdk.py has the real
 * compiler's script. */
#include "base/file.h"
#include "platform/executor/kfp_preamble.h"
#include "support/test.h"

#define PIP "python3 -m pip install --quiet --no-warn-script-location "
#define KFP PIP "'kfp==2.9.0' '--no-deps'"

static void only_exact_releases_are_installed_ahead(void **state)
{
    static const struct {
        const char *installs, *pinned; /* the second is NULL if the script is left alone */
        bool is_all_pinned;
    } cases[] = {
        {KFP, "kfp==2.9.0 --no-deps &&", true},
        {PIP "'a[b,c]==1.0rc1' 'd==2'  &&  " KFP, "a[b,c]==1.0rc1 d==2 && kfp==2.9.0 --no-deps &&",
         true},
        {KFP " && " PIP "'a==1' 'b'", "kfp==2.9.0 --no-deps &&"},
        {PIP "'a==1.*'", ""},
        {PIP "'a>=1,==2'", ""},
        {PIP "--index-url https://example.com 'a==1'"},
        {PIP "'git+https://example.com/a' && " KFP},
        {PIP "'--pre' 'a==1'"},
        {PIP "'a==1''b==1'"},
        {KFP " && rm x"},
        {PIP},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct path script = path_format(
            "\nif ! [ -x \"$(command -v pip)\" ]; then\n    python3 -m ensurepip || python3 -m "
            "ensurepip --user || apt-get install python3-pip\nfi\n\n"
            "PIP_DISABLE_PIP_VERSION_CHECK=1 %s && \"$0\" \"$@\"\n",
            cases[i].installs);
        struct arena arena = {0};
        struct kfp_preamble found;
        bool is_known = kfp_preamble_parse(&arena, slice_of(script.text), &found);
        if (is_known != (cases[i].pinned != NULL))
            fail_with("%s", cases[i].installs);
        if (is_known) {
            assert_string_equal(words_join(&arena, &found.pinned, " "), cases[i].pinned);
            assert_int_equal(found.is_all_pinned, cases[i].is_all_pinned);
        }
        arena_fini(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_exact_releases_are_installed_ahead)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
