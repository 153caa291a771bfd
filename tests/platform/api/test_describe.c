/* docs/compatibility.md says what the tables say. */
#include "platform/access/roles.h"
#include "platform/api/rpc/describe.h"
#include "platform/api/rpc/rpc.h"
#include "support/disk.h"
#include "support/test.h"

#define PAGE "docs/compatibility.md"

/* Tests run in a folder below the repository's root. */
static struct path find_page(void)
{
    struct path folder = path_format(".");
    for (int i = 0; i < 8 && !file_exists(path_join(folder.text, "CMakePresets.json").text); i++)
        folder = path_join(folder.text, "..");
    return path_join(folder.text, PAGE);
}

static void the_committed_page_is_current(void **state)
{
    struct err err;
    struct buf expected = BUF_WITH_LIMIT(MIB);
    api_describe(&expected);
    assert_ok(buf_check(&expected, "the page", &err));
    if (getenv("TRAINYARD_REWRITE_DOCS"))
        assert_ok(file_replace(find_page().text, buf_slice(&expected), &err));

    struct buf committed = disk_contents(find_page().text);
    bool is_current = slice_equal(buf_slice(&committed), buf_slice(&expected));
    buf_fini(&committed);
    buf_fini(&expected);
    if (!is_current)
        fail_with(PAGE " differs from the tables. Rewrite it with\n"
                       "    TRAINYARD_REWRITE_DOCS=1 scripts/test unit -R describe");
}

/* A permission that the roles lack would work for a site admin alone. */
static void an_editor_may_call_every_method(void **state)
{
    struct err err;
    struct roles *roles;
    assert_ok(roles = roles_new(NULL, &err));
    for (const struct rpc_service *const *service = rpc_services; *service; service++)
        for (const struct rpc_method *method = (*service)->methods; method->name; method++)
            if (!roles_grant(roles, "editor", method->permission))
                fail_with("an editor lacks %s", method->permission);
    roles_free(roles);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_committed_page_is_current),
        cmocka_unit_test(an_editor_may_call_every_method),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
