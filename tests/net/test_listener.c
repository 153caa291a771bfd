/* Which addresses count as this machine. They are classified here, never dialled. */
#include "net/listener.h"
#include "support/test.h"

static bool is_local(const char *host)
{
    struct err err;
    struct address address;
    assert_ok(address_of_host(&address, host, 80, &err));
    return address_is_local(&address);
}

static void only_loopback_addresses_are_local(void **state)
{
    const char *local[] = {"localhost", "127.0.0.1", "127.9.8.7",
                           "::1",       "[::1]",     "::ffff:127.0.0.1"};
    const char *others[] = {"0.0.0.0", "::", "10.0.0.1", "128.0.0.1", "::ffff:10.0.0.1", "fe80::1"};
    for (size_t i = 0; i < COUNT_OF(local); i++)
        assert_true(is_local(local[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(is_local(others[i]));
}

static void names_are_never_looked_up(void **state)
{
    struct err err;
    struct address address;
    assert_fails(address_of_host(&address, "name.invalid", 80, &err), ERR_INVALID_ARGUMENT,
                 "not an IP address");
}

static void a_host_header_is_loopback_only_if_all_of_it_is(void **state)
{
    const char *local[] = {"localhost",      "LOCALHOST:80", "app.localhost:1",
                           "127.0.0.1:8080", "[::1]",        "[::1]:80"};
    const char *others[] = {
        "",        ":80",     "localhost.invalid", "127.0.0.1.invalid:80", "notlocalhost",
        "0.0.0.0", "[::2]:80"};
    for (size_t i = 0; i < COUNT_OF(local); i++)
        assert_true(host_is_loopback(slice_of(local[i])));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(host_is_loopback(slice_of(others[i])));
    assert_false(host_is_loopback(SLICE("127.0.0.1\0.invalid")));
}

static void a_socket_path_that_would_be_cut_is_refused(void **state)
{
    struct err err;
    struct address address;
    char path[200] = "";
    memset(path, 'x', sizeof path - 1);
    assert_fails(address_of_path(&address, path, &err), ERR_INVALID_ARGUMENT, "1 to 107 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_loopback_addresses_are_local),
        cmocka_unit_test(names_are_never_looked_up),
        cmocka_unit_test(a_host_header_is_loopback_only_if_all_of_it_is),
        cmocka_unit_test(a_socket_path_that_would_be_cut_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
