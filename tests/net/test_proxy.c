/* The guard on tunnels and the rules around it. Nothing here opens a socket or looks up a name. */
#include "net/proxy.h"
#include "support/scratch.h"
#include "support/test.h"

#define OWN_PORT 8080

static struct in6_addr ip_of(const char *text)
{
    struct in6_addr ip;
    require(ip_parse(slice_of(text), &ip));
    return ip;
}

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    require(endpoint_parse(slice_of(text), 443, &endpoint));
    return endpoint;
}

static struct proxy *try_proxy(void **authority, const char *section, struct err *err)
{
    json_t *parsed = json_loads(section, 0, NULL);
    require(parsed);
    struct proxy *proxy = proxy_new(parsed, *authority, OWN_PORT, err);
    json_decref(parsed);
    return proxy;
}

static struct proxy *proxy_of(void **authority, const char *section)
{
    struct err err;
    struct proxy *proxy = try_proxy(authority, section, &err);
    assert_ok(proxy);
    return proxy;
}

static bool permits(const struct proxy *proxy, const char *target, const char *address)
{
    struct err err;
    struct endpoint endpoint = endpoint_of(target);
    struct in6_addr ip = ip_of(address ? address : "::");
    return proxy_permits(proxy, &endpoint, address ? &ip : NULL, false, &err);
}

static bool answers_for(const struct proxy *proxy, const char *target)
{
    struct endpoint endpoint = endpoint_of(target);
    return proxy_answers_for(proxy, &endpoint);
}

static const struct upstream *upstream_for(const struct proxy *proxy, const char *target)
{
    struct endpoint endpoint = endpoint_of(target);
    return proxy_upstream(proxy, &endpoint);
}

static void addresses_are_classified(void **state)
{
    static const char *const cases[][2] = {
        {"public", "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                   "128.0.0.0 169.253.255.255 172.15.255.255 172.32.0.0 192.169.0.0 198.20.0.0 "
                   "223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1:: 2001:200:: "
                   "2a00::1"},
        {"loopback",
         "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"},
        {"private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0 "
                    "100.100.100.200 fc00:: fd00:ec2::254 ::ffff:10.0.0.1 64:ff9b::192.168.0.1 "
                    "2002:a00:1::5"},
        {"link-local", "169.254.0.0 169.254.170.2 fe80::1 febf::1"},
        {"metadata", "169.254.169.254 168.63.129.16 ::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe "
                     "2002:a9fe:a9fe::"},
        {"multicast", "224.0.0.1 239.255.255.255 ff02::1"},
        {"reserved", "0.0.0.0 0.1.2.3 192.0.0.192 192.0.2.1 198.18.0.1 255.255.255.255 :: "
                     "::11.0.0.1 ::ffff:0:b00:1 64:ff9b:1::b00:1 2001::1 2001:db8::1 fec0::1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (struct slice rest = slice_of(cases[i][1]); rest.size;) {
            struct slice text = slice_take_until(&rest, ' ');
            struct in6_addr ip;
            require(ip_parse(text, &ip));
            const char *kind = guard_classify(&ip);
            if (!strstr(kind ? kind : "public", cases[i][0]))
                fail_with("%.*s is %s", (int)text.size, text.data, kind ? kind : "public");
        }
    }
}

static void only_what_is_listed_passes_the_guard(void **state)
{
    struct proxy *p =
        proxy_of(state, "{\"allow\": [\"Mirror.corp\", \"*.lab.corp\", \"10.1.0.0/17\","
                        "\"fd00:1::/32\", \"192.168.0.5:8443\"]}");
    assert_true(permits(p, "a.example", "11.0.0.1"));
    assert_false(permits(p, "a.example", "10.0.0.1"));
    assert_true(permits(p, "mirror.corp.", "10.0.0.1"));
    assert_false(permits(p, "a.mirror.corp", "10.0.0.1"));
    assert_true(permits(p, "a.b.lab.corp", "10.0.0.1"));
    assert_false(permits(p, "collab.corp", "10.0.0.1"));
    assert_true(permits(p, "a.example", "10.1.127.255"));
    assert_true(permits(p, "a.example", "64:ff9b::10.1.0.1"));
    assert_false(permits(p, "a.example", "10.1.128.0"));
    assert_true(permits(p, "[fd00:1::9]", "fd00:1::9"));
    assert_false(permits(p, "[fd00:2::9]", "fd00:2::9"));
    assert_true(permits(p, "a.example:8443", "192.168.0.5"));
    assert_false(permits(p, "a.example:22", "192.168.0.5"));

    struct err err;
    struct endpoint target = endpoint_of("a.example");
    struct in6_addr own = ip_of("11.0.0.1");
    assert_fails(proxy_permits(p, &target, &own, true, &err), ERR_PERMISSION_DENIED,
                 "a.example leads to an address of this server");

    /* Names that only the site's proxy can look up. */
    assert_true(permits(p, "a.example", NULL) && permits(p, "mirror.corp", NULL));
    static const char *const local[] = {"wiki",        "a.localhost", "metadata.google.internal",
                                        "gpu.example", "10.0.0.0x1",  "printer.local"};
    for (size_t i = 0; i < COUNT_OF(local); i++)
        assert_false(permits(p, local[i], NULL));
    proxy_free(p);
}

static void google_and_our_own_port_are_answered_here(void **state)
{
    struct proxy *p = proxy_of(state, "{\"pass_through\": [\"bigquery.googleapis.com\"]}");
    assert_true(answers_for(p, "US-Central1-aiplatform.googleapis.com."));
    assert_false(answers_for(p, "bigquery.googleapis.com"));
    assert_false(answers_for(p, "notgoogleapis.com"));
    assert_false(answers_for(p, "a.googleapis.com.example"));
    static const char *const ours[] = {"localhost:8080", "127.0.0.1:8080", "[0::1]:8080",
                                       "GPU.example:8080", "[fd00:0::7]:8080"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        assert_true(answers_for(p, ours[i]));
    assert_false(answers_for(p, "localhost:8081"));
    assert_false(answers_for(p, "a.gpu.example:8080"));
    proxy_free(p);
}

static void the_upstream_comes_from_the_environment_unless_it_is_us(void **state)
{
    setenv("HTTPS_PROXY", "squid.example:3128", 1);
    setenv("no_proxy", "a.example, .b.example:444,,10.0.0.0/8,<local>", 1);
    struct proxy *p = proxy_of(state, "{}");
    const struct upstream *upstream = upstream_for(p, "c.example");
    assert_string_equal(upstream->endpoint.host, "squid.example");
    assert_true(upstream->endpoint.port == 3128 && !upstream->authorization);
    assert_null(upstream_for(p, "x.a.example"));
    assert_null(upstream_for(p, "x.b.example:444"));
    assert_non_null(upstream_for(p, "x.b.example"));
    assert_null(upstream_for(p, "10.2.3.4"));
    proxy_free(p);

    p = proxy_of(state, "{\"upstream\": \"http://own.example\", \"no_proxy\": [\"c.example\"]}");
    assert_string_equal(upstream_for(p, "a.example")->endpoint.host, "own.example");
    assert_null(upstream_for(p, "c.example"));
    proxy_free(p);

    static const char *const direct[][2] = {
        {"http://x:token@127.0.0.1:8080", "{}"},
        {"socks5://squid.example:1080", "{}"},
        {"http://squid.example", "{\"upstream\": \"none\"}"},
        {"http://squid.example", "{\"no_proxy\": [\"*\"]}"},
    };
    for (size_t i = 0; i < COUNT_OF(direct); i++) {
        setenv("https_proxy", direct[i][0], 1);
        p = proxy_of(state, direct[i][1]);
        assert_null(upstream_for(p, "c.example"));
        proxy_free(p);
    }
}

static void mistakes_in_the_section_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{\"alow\": []}", "did you mean \"allow\""},
        {"{\"allow\": [\"10.0.0.0/33\"]}", "\"10.0.0.0/33\" in \"allow\""},
        {"{\"allow\": [\"*\"]}", "\"*\" in \"allow\""},
        {"{\"allow\": [\"https://a.example\"]}", "is not a host"},
        {"{\"pass_through\": [\"a.example\"]}", "not under googleapis.com"},
        {"{\"upstream\": \"https://me:secret@a.example\"}", "must be http://"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_fails(try_proxy(state, cases[i][0], &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        require(strstr(err.message, "\"proxy\"") && !strstr(err.message, "secret"));
    }
}

static int open_authority(void **state)
{
    struct err err;
    unsetenv("https_proxy");
    unsetenv("HTTPS_PROXY");
    json_t *names = json_pack("[ss]", "gpu.example", "fd00::7");
    *state = authority_open(scratch_path("keys").text, names, &err);
    json_decref(names);
    return *state == NULL;
}

static int close_authority(void **state)
{
    authority_close(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_classified),
        cmocka_unit_test(only_what_is_listed_passes_the_guard),
        cmocka_unit_test(google_and_our_own_port_are_answered_here),
        cmocka_unit_test(the_upstream_comes_from_the_environment_unless_it_is_us),
        cmocka_unit_test(mistakes_in_the_section_are_named),
    };
    return cmocka_run_group_tests(tests, open_authority, close_authority);
}
