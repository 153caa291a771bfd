/* Kubeconfigs, credential plugins and registries' challenges. */
#include <sys/stat.h>

#include "platform/executor/kubernetes/api.h"
#include "platform/executor/oci.h"
#include "runner/image.h"
#include "support/mock_server.h"
#include "support/scratch.h"
#include "support/test.h"

#define CONTEXT                                                                                    \
    "current-context: lab\n"                                                                       \
    "contexts: [{name: lab, context: {cluster: c, user: u, namespace: '123'}}]\n"
#define CLUSTER "clusters: [{name: c, cluster: {server: 'api.lab:6443/'}}]\n"
#define WITH_USER(user) CONTEXT CLUSTER "users: [{name: u, user: " user "}]\n"

static struct arena arena;
static struct kube_access found;
static struct mock_server server;
static struct err err;

static int tidy(void **state)
{
    arena_fini(&arena);
    mock_fini(&server);
    server = (struct mock_server){0};
    return 0;
}

static bool load(const char *text, const char *context)
{
    struct path file = scratch_file("config", slice_of(text));
    return kube_access_load(&arena, &(struct access_source){file.text, context}, &found, &err);
}

static void files_are_found_beside_the_kubeconfig_and_read_afresh(void **state)
{
    const char *const tokens[] = {"\xef\xbb\xbf"
                                  "first\r\n",
                                  "second"},
                      *const wanted[] = {"first", "second"};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        scratch_file("token", slice_of(tokens[i]));
        assert_ok(load(WITH_USER("{token: stale, tokenFile: token}"), NULL));
        assert_string_equal(found.token, wanted[i]);
    }
    assert_string_equal(found.server, "https://api.lab:6443");
    assert_string_equal(found.namespace, "123");
    scratch_file("key", SLICE("KEY\n"));
    assert_ok(
        load(WITH_USER("{client-certificate-data: \"Q0VS\\n VA==\", client-key: key}"), NULL));
    assert_string_equal(found.identity_pem, "CERT\nKEY\n");
}

static void the_first_of_several_files_wins(void **state)
{
    struct path first = scratch_file("first", SLICE("users: [{name: u, user: {token: mine}}]")),
                second = scratch_file("second", SLICE(WITH_USER("{token: other}")));
    struct path list = path_format("%s:%s.absent:%s", first.text, first.text, second.text);
    assert_ok(kube_access_load(&arena, &(struct access_source){list.text}, &found, &err));
    assert_string_equal(found.token, "mine");
}

static void mistakes_are_named(void **state)
{
    assert_fails(load(WITH_USER("{}"), "lob"), ERR_INVALID_ARGUMENT, "did you mean \"lab\"");
    assert_fails(load(CLUSTER, NULL), ERR_INVALID_ARGUMENT, "no current-context");
    assert_fails(load(CONTEXT CLUSTER, NULL), ERR_INVALID_ARGUMENT, "no user \"u\"");
    assert_fails(load(WITH_USER("{client-key-data: '%'}"), NULL), ERR_INVALID_ARGUMENT, "base64");
    assert_fails(load(WITH_USER("{client-key-data: S0VZ}"), NULL), ERR_INVALID_ARGUMENT, "both");
    assert_fails(load(WITH_USER("{token: t, as: root}"), NULL), ERR_UNIMPLEMENTED, "\"as\"");
    assert_fails(load(WITH_USER("{exec: {command: 'false'}}"), NULL), ERR_UNAUTHENTICATED,
                 "its credential plugin: it printed no credential");
}

/* With a plugin that gives a new token each time, and says `more` of it. */
static struct kube_api *client_with_plugin(const char *more)
{
    static struct path file;
    static struct access_source source;
    scratch_remove("plugin.runs");
    struct path script =
        path_format("#!/bin/sh\necho >> $0.runs\n"
                    "echo '{\"status\": {\"token\": \"t'$(wc -l < $0.runs)'\"%s}}'\n",
                    more);
    chmod(scratch_file("plugin", slice_of(script.text)).text, 0700);
    struct path text =
        path_format(CONTEXT "clusters: [{name: c, cluster: {server: '%s'}}]\n"
                            "users: [{name: u, user: {exec: {command: ./plugin}}}]\n",
                    server.url);
    file = scratch_file("config", slice_of(text.text));
    source = (struct access_source){file.text};
    return kube_api_new(&source, NULL);
}

static void a_credential_is_kept_until_it_is_refused(void **state)
{
    MOCK_START(&server, {200}, {200}, {401}, {200});
    struct kube_api *api = client_with_plugin("");
    for (int i = 0; i < 3; i++)
        assert_ok(kube_api_send(api, &(struct kube_request){"GET", PODS_PATH}, &err));
    kube_api_free(api);
    require(mock_saw(&server, 0, "GET /api/v1/namespaces/123/pods "));
    require(mock_saw(&server, 2, "Bearer t1\r") && mock_saw(&server, 3, "Bearer t2\r"));
}

static void an_expired_one_is_not_sent_again_and_a_list_has_all_its_pages(void **state)
{
    MOCK_START(&server,
               {200, "{\"kind\": \"L\", \"items\": [1], \"metadata\": {\"continue\": \"a+b\"}}"},
               {200, "{\"kind\": \"L\", \"items\": [2, 3], \"metadata\": {}}"});
    struct kube_api *api =
        client_with_plugin(", \"expirationTimestamp\": \"2020-01-01T00:00:00Z\"");
    json_t *list = kube_api_list(api, &(struct kube_request){"GET", NODES_PATH}, &err);
    assert_int_equal(json_array_size(kube_get(list, "items")), 3);
    json_decref(list);
    kube_api_free(api);
    require(mock_saw(&server, 1, "continue=a%2Bb ") && mock_saw(&server, 1, "Bearer t2\r"));
}

static void only_a_refusal_of_the_job_itself_fails_it(void **state)
{
    static const struct {
        unsigned status;
        enum err_code code;
        const char *message;
    } cases[] = {
        {403, ERR_UNAVAILABLE,
         "jobs.batch is forbidden: User \"u\" cannot create resource \"jobs\""},
        {403, ERR_RESOURCE_EXHAUSTED, "secrets \"s\" is forbidden: exceeded quota: q"},
        {403, ERR_FAILED_PRECONDITION,
         "admission webhook \"w\" denied the request: you cannot do so"},
        {404, ERR_UNAVAILABLE, "namespaces \"n\" not found"},
        {422, ERR_FAILED_PRECONDITION, "Job.batch \"j\" is invalid"},
        {500, ERR_UNAVAILABLE, "etcdserver: leader changed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        kube_api_explain(cases[i].status, cases[i].message, &err);
        assert_int_equal(err.code, cases[i].code);
    }
}

#define SETTINGS                                                                                   \
    "{\"config\": {\"User\": \"app\", \"Entrypoint\": [\"/a b\", \"\"], \"Cmd\": [\"c\"]}}"
#define MANIFEST                                                                                   \
    "{\"config\": {\"digest\": "                                                                   \
    "\"sha256:3338d13b2f103c191d384aeb986b1e8c73b494caf438ce8b05ce4386dc788796\"}}"
#define INDEX                                                                                      \
    "{\"manifests\": [{\"digest\": \"sha256:0\", \"platform\": {\"os\": \"unknown\"}},"            \
    " {\"digest\": \"sha256:96ecaf48cece9acb580e23bea983750ebd0e059ec71e0b0306f9bc26bec571d9\", "  \
    "\"platform\": {\"os\": \"linux\"}}]}"

/* The real registry of the end-to-end tests has no tokens, no indexes and no redirects. */
static void a_registrys_token_goes_to_it_alone(void **state)
{
    struct mock_server other = {0};
    MOCK_START(&other, {200, "{\"access_token\": \"grant\"}"}, {200, SETTINGS});
    struct path challenge = path_format(
                    "WWW-Authenticate: Bearer service=\"a,b\",realm=\"%s/t\"\r\n", other.url),
                moved = path_format("Location: %s/blob\r\n", other.url);
    MOCK_START(&server, {0 /* to TLS */}, {401, .headers = challenge.text}, {200, INDEX},
               {200, MANIFEST}, {307, .headers = moved.text});
    struct post_replica replica = {.login = "me:pw", .is_insecure = true};
    struct path name = path_format("%s/team/app:v1", server.url + strlen("http://"));
    assert_ok(reference_parse(&arena, slice_of(name.text), &replica.reference, &err));
    const char *digest, *description;
    struct image image;
    assert_ok(oci_describe(&arena, &replica, &digest, &description, &err));
    assert_ok(image_parse(&arena, slice_of(description), &image, &err));
    assert_string_equal(image.id,
                        "sha256:42309008315686206f3ca8b690b0a7f1f8c3c423a72179a314a302bd90a3615b");
    assert_string_equal(image.user, "app");
    assert_string_equal(words_join(&arena, &image.entrypoint, "|"), "/a b|");
    require(mock_saw(&other, 0, "/t?scope=repository:team/app:pull&service=a%2Cb "));
    require(mock_saw(&other, 0, "Basic bWU6cHc=") && mock_saw(&server, 4, "Bearer grant"));
    require(mock_saw(&other, 1, "GET /blob") && !mock_saw(&other, 1, "Authorization"));
    mock_fini(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(files_are_found_beside_the_kubeconfig_and_read_afresh, tidy),
        cmocka_unit_test_teardown(the_first_of_several_files_wins, tidy),
        cmocka_unit_test_teardown(mistakes_are_named, tidy),
        cmocka_unit_test_teardown(a_credential_is_kept_until_it_is_refused, tidy),
        cmocka_unit_test_teardown(an_expired_one_is_not_sent_again_and_a_list_has_all_its_pages,
                                  tidy),
        cmocka_unit_test(only_a_refusal_of_the_job_itself_fails_it),
        cmocka_unit_test_teardown(a_registrys_token_goes_to_it_alone, tidy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
