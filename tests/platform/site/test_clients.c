#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "platform/site/clients.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define PEM(body) "-----BEGIN CERTIFICATE-----\n" body "\n-----END CERTIFICATE-----\n"

static const struct client_setup local = {"http://127.0.0.1:8470", "tyd_1", "demo", PEM("ours")};
static struct path folder;
static json_t *variables;

static int set_up(void **state)
{
    scratch_remove("clients");
    folder = scratch_path("clients/of/demo");
    return clearenv();
}

static void prepare(struct client_setup setup)
{
    struct err err;
    json_decref(variables);
    variables = json_object();
    assert_ok(clients_prepare(&setup, folder.text, variables, &err));
}

static const char *variable(const char *name)
{
    return json_get_string(variables, name);
}

/* In the file that the variable names. */
static size_t occurrences(const char *name, const char *text)
{
    struct buf contents = disk_contents(variable(name));
    size_t count = 0;
    for (const char *at = buf_string(&contents); (at = strstr(at, text)); at++)
        count++;
    buf_fini(&contents);
    return count;
}

static void the_files_are_private_and_lead_to_the_token(void **state)
{
    prepare(local);
    json_t *file = json_load_file(variable("GOOGLE_APPLICATION_CREDENTIALS"), 0, NULL);
    assert_string_equal(json_get_string(file, "token_url"), "http://127.0.0.1:8470/v1/token");
    assert_string_equal(json_get_string(json_object_get(file, "credential_source"), "file"),
                        variable("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"));
    json_decref(file);
    assert_int_equal(occurrences("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "tyd_1"), 1);
    assert_int_equal(occurrences("TRAINYARD_CA_FILE", "BEGIN"), 1);
    require(occurrences("SSL_CERT_FILE", "BEGIN") > 20); /* the system's too */

    struct stat status;
    require(stat(folder.text, &status) == 0 && (status.st_mode & 0777) == 0700);
    require(stat(variable("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"), &status) == 0 &&
            (status.st_mode & 0777) == 0600);
}

static void the_proxy_gets_the_token_on_loopback_alone(void **state)
{
    static const char *const cases[][3] = {
        {"http://127.0.0.1:8470", "http://trainyard:tyd_1@127.0.0.1:8470", ""},
        {"http://[::1]:8470", "http://trainyard:tyd_1@[::1]:8470", ""},
        {"https://ml.example:8470", "http://ml.example:8470", ",ml.example"},
        {"https://ml.example", "http://ml.example:443", ",ml.example"},
        {"https://[fd00::1]", "http://[fd00::1]:443", ",fd00::1"},
        {"http://127.0.0.1.example:80", "http://127.0.0.1.example:80", ",127.0.0.1.example"},
        {"https://apis.com:1", "http://apis.com:1", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        prepare((struct client_setup){cases[i][0], "tyd_1", "demo", PEM("ours")});
        assert_string_equal(variable("https_proxy"), cases[i][1]);
        assert_string_equal(variable("grpc_proxy"), cases[i][1]);
        assert_string_equal(variable("no_proxy"),
                            path_format("localhost,127.0.0.1,::1%s", cases[i][2]).text);
    }
}

static void no_inherited_entry_exempts_google(void **state)
{
    setenv("no_proxy",
           "*, .com,googleapis.com,.GoogleApis.com,*.googleapis.com:443,storage.googleapis.com.,"
           "apis.com,*google*,,.,wiki.example git.example.com,10.*,localhost",
           1);
    setenv("NO_PROXY", "10.0.0.0/8,*.corp.example,wiki.example,https://oauth2.googleapis.com", 1);
    prepare(local);
    assert_string_equal(variable("NO_PROXY"), "localhost,127.0.0.1,::1,wiki.example,"
                                              "git.example.com,10.*,10.0.0.0/8,*.corp.example");
}

static void the_users_bundles_are_kept_and_an_earlier_servers_authority_is_not(void **state)
{
    setenv("PIP_CERT", scratch_file("index.pem", SLICE(PEM("for pip"))).text, 1);
    setenv("CURL_CA_BUNDLE", scratch_path("gone.pem").text, 1);
    prepare(local);
    require(occurrences("PIP_CERT", "for pip") == 1 && occurrences("PIP_CERT", "BEGIN") > 20);

    setenv("REQUESTS_CA_BUNDLE", scratch_file("corp.pem", SLICE(PEM("corporate"))).text, 1);
    prepare(local);
    assert_int_equal(occurrences("SSL_CERT_FILE", "BEGIN"), 3);

    setenv("SSL_CERT_FILE", variable("SSL_CERT_FILE"), 1);
    prepare((struct client_setup){local.url, "tyd_2", "demo", PEM("another server")});
    assert_int_equal(occurrences("SSL_CERT_FILE", "BEGIN"), 3);
    assert_int_equal(occurrences("SSL_CERT_FILE", "another server"), 1);
    assert_int_equal(occurrences("SSL_CERT_FILE", "\nours\n"), 0);
}

static void a_full_disk_matters_only_if_something_changed(void **state)
{
    prepare(local);
    struct err err;
    struct client_setup other = {local.url, "tyd_2", "demo", local.authority_pem};
    disk_limit(0);
    bool same_works = clients_prepare(&local, folder.text, variables, &err);
    bool other_works = clients_prepare(&other, folder.text, variables, &err);
    disk_unlimit();
    assert_true(same_works);
    assert_fails(other_works, ERR_RESOURCE_EXHAUSTED, "token");
    assert_int_equal(occurrences("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "tyd_1"), 1);
}

static void a_planted_link_is_replaced_and_not_followed(void **state)
{
    prepare(local);
    struct path token = path_join(folder.text, "token"), target = scratch_file("x", SLICE("kept"));
    require(unlink(token.text) == 0 && symlink(target.text, token.text) == 0);
    prepare(local);
    struct buf contents = disk_contents(target.text);
    assert_slice_is(buf_slice(&contents), "kept");
    buf_fini(&contents);
    assert_int_equal(occurrences("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "tyd_1"), 1);
}

static atomic_int writers_left, failures;

static void *rewrite(void *token)
{
    struct err err;
    json_t *own = json_object();
    for (int i = 0; i < 100; i++) {
        struct client_setup setup = {local.url, i % 2 ? token : "tyd_1", "demo", PEM("ours")};
        failures += !clients_prepare(&setup, folder.text, own, &err);
    }
    json_decref(own);
    writers_left--;
    return NULL;
}

static void readers_see_whole_files_while_others_rewrite_them(void **state)
{
    prepare(local);
    struct err err;
    pthread_t threads[2];
    writers_left = 2;
    assert_ok(thread_start(&threads[0], "writer", rewrite, "tyd_2", &err));
    assert_ok(thread_start(&threads[1], "writer", rewrite, "tyd_3", &err));
    while (writers_left)
        failures += occurrences("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "tyd_") != 1;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_files_are_private_and_lead_to_the_token, set_up),
        cmocka_unit_test_setup(the_proxy_gets_the_token_on_loopback_alone, set_up),
        cmocka_unit_test_setup(no_inherited_entry_exempts_google, set_up),
        cmocka_unit_test_setup(the_users_bundles_are_kept_and_an_earlier_servers_authority_is_not,
                               set_up),
        cmocka_unit_test_setup(a_full_disk_matters_only_if_something_changed, set_up),
        cmocka_unit_test_setup(a_planted_link_is_replaced_and_not_followed, set_up),
        cmocka_unit_test_setup(readers_see_whole_files_while_others_rewrite_them, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
