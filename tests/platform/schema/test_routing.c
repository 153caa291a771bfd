#include "platform/schema/routing.h"

#include "support/messages.h"

#define PARENT "projects/p/locations/l"
#define JOBS "/v1/" PARENT "/customJobs"

static struct err err;

/* The method's own name, or "none". */
static const char *method_for(const char *http_method, const char *path)
{
    struct rest_route route;
    if (!routing_find_rest(http_method, path, &route))
        return "none";
    return strchr(method_facts(route.method).name, '/') + 1;
}

static json_t *request(const char *http_method, const char *path, const char *query,
                       const char *body)
{
    struct rest_route route;
    struct arena arena = {0};
    struct parameters parameters;
    require(routing_find_rest(http_method, path, &route));
    assert_ok(parameters_parse(&arena, slice_of(query), &parameters, &err));
    char *json = with_double_quotes(body);
    json_t *message = routing_request(&route, path, &parameters, slice_of(json), &err);
    free(json);
    arena_fini(&arena);
    return message;
}

static void test_grpc_paths_name_their_method_and_version(void **state)
{
    const char *v1 = "/google.cloud.aiplatform.v1.JobService/GetCustomJob";
    const char *beta = "/google.cloud.aiplatform.v1beta1.JobService/GetCustomJob";
    assert_string_equal(method_facts(routing_find_grpc(v1)).name, v1 + 1);
    assert_ptr_equal(routing_find_grpc(beta), routing_find_grpc(v1));
    assert_int_equal(routing_grpc_version(v1), API_V1);
    assert_int_equal(routing_grpc_version(beta), API_V1BETA1);
    assert_non_null(routing_find_grpc("/google.longrunning.Operations/GetOperation"));
    assert_non_null(routing_find_grpc("/google.cloud.resourcemanager.v3.Projects/GetProject"));
    assert_null(routing_find_grpc("/google.cloud.aiplatform.v1.JobService/GetCustom"));
    assert_null(routing_find_grpc(v1 + 1));
    assert_null(routing_find_grpc(""));
}

static void test_rest_paths_name_their_method(void **state)
{
    static const char *const cases[][3] = {
        {"POST", JOBS, "CreateCustomJob"},
        {"GET", JOBS, "ListCustomJobs"},
        {"GET", JOBS "/1", "GetCustomJob"},
        {"GET", JOBS "/customJobs", "GetCustomJob"},
        {"DELETE", "/v1beta1/" PARENT "/customJobs/1", "DeleteCustomJob"},
        {"POST", JOBS "/1:cancel", "CancelCustomJob"},
        {"GET", "/v1/projects/example.com:p/locations/l/customJobs", "ListCustomJobs"},
        {"GET", "/v1/" PARENT "/models/m@2:listVersions", "ListModelVersions"},
        {"POST", "/v1/" PARENT "/publishers/g/models/m:predict", "Predict"},
        {"GET", "/ui/" PARENT "/operations/1", "GetOperation"},
        {"GET", "/v1beta1/" PARENT "/endpoints/e/operations/1", "GetOperation"},
        {"GET", "/v1/" PARENT "/studies/s/trials/t/operations", "ListOperations"},
        {"POST", JOBS "/1/operations/2:cancel", "CancelOperation"},
        {"POST", JOBS "/1/operations/2:wait", "WaitOperation"},
        {"DELETE", JOBS "/1/operations/2", "DeleteOperation"},
        {"GET", "/v1/" PARENT "/endpoints/operations", "GetEndpoint"},
        {"GET", "/v1/projects/p/locations/operations/customJobs", "ListCustomJobs"},
        {"GET", "/v1/" PARENT, "GetLocation"},
        {"GET", "/v3/projects/p", "GetProject"},
        {"POST", "/v2/entries:list", "ListLogEntries"},
        {"PUT", JOBS "/1", "none"},
        {"GET", JOBS "/1:cancel", "none"},
        {"POST", JOBS "/1%3Acancel", "none"},
        {"GET", JOBS "/1:", "none"},
        {"GET", JOBS "/", "none"},
        {"GET", JOBS "/1/2", "none"},
        {"GET", JOBS "/..", "none"},
        {"GET", JOBS "/%2e", "none"},
        {"GET", "/v1/projects/.%2E/locations/l/customJobs", "none"},
        {"GET", "/v1/projects//locations/l/customJobs", "none"},
        {"GET", "/v1/projects%2Fp/locations/l/customJobs", "none"},
        {"GET",
         "/v1/projects/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/operations",
         "none"},
        {"GET", "/ui/operations/1", "none"},
        {"GET", "/v2/" PARENT "/customJobs", "none"},
        {"GET", "/", "none"},
        {"GET", "", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (strcmp(method_for(cases[i][0], cases[i][1]), cases[i][2]) != 0)
            fail_with("%s gave %s", cases[i][1], method_for(cases[i][0], cases[i][1]));

    struct rest_route route;
    assert_true(routing_find_rest("GET", "/v1beta1/" PARENT "/models", &route) && route.is_beta);
    assert_true(routing_find_rest("GET", "/v1/" PARENT "/models", &route) && !route.is_beta);
}

static void test_the_body_is_a_field_or_the_whole(void **state)
{
    assert_gives(request("POST", JOBS, "", "{'display_name': 'x'}"),
                 "{'parent': '" PARENT "', 'customJob': {'displayName': 'x'}}");
    assert_gives(request("POST", "/v2/entries:list", "", "{'pageSize': 5}"), "{'pageSize': 5}");
    assert_gives(request("POST", JOBS "/1:cancel", "", " "), "{'name': '" PARENT "/customJobs/1'}");
    assert_gives(request("GET", JOBS, "", "{}"), "{'parent': '" PARENT "'}");
    assert_invalid(request("GET", JOBS, "", "{'filter': 'x'}"), "takes no body");
    assert_invalid(request("POST", "/v2/entries:list", "", "[]"), "must be a JSON object");
    assert_invalid(request("POST", JOBS, "", "{'a'"), "the body: the JSON is not valid at byte 4");
    assert_invalid(request("PATCH", "/v1/" PARENT "/models/m", "", "7"),
                   "model: expected an object");
}

static void test_the_path_has_the_last_word(void **state)
{
    assert_gives(request("PATCH", "/v1/" PARENT "/models/m%402", "updateMask=displayName,labels",
                         "{'name': 'projects/other/locations/l/models/m', 'displayName': 'x'}"),
                 "{'model': {'name': '" PARENT "/models/m@2', 'displayName': 'x'},"
                 "'updateMask': 'displayName,labels'}");
    assert_gives(request("POST", "/v1/" PARENT "/tensorboards/t/experiments/e/runs/r:write", "",
                         "{'tensorboard_run': 'other'}"),
                 "{'tensorboardRun': '" PARENT "/tensorboards/t/experiments/e/runs/r'}");
    assert_gives(request("GET", JOBS, "parent=projects/other", ""), "{'parent': '" PARENT "'}");
    assert_gives(request("GET", "/ui/" PARENT "/models/m/operations", "", ""),
                 "{'name': '" PARENT "/models/m'}");
}

static void test_an_escape_cannot_name_another_resource(void **state)
{
    assert_gives(request("GET", JOBS "/..%2f..%2Fx+y", "", ""),
                 "{'name': '" PARENT "/customJobs/..%2F..%2Fx+y'}");
    assert_invalid(request("GET", JOBS "/a%00", "", ""), "the path: \"a%00\" has a bad % escape");
    assert_invalid(request("GET", JOBS "/a%2", "", ""), "bad % escape");
    assert_invalid(request("GET", JOBS "/a%ff", "", ""), "not UTF-8");
}

static void test_the_query_fills_fields(void **state)
{
    assert_gives(request("GET", JOBS,
                         "page_size=5&filter=a+b&readMask=name&%24alt=json%3Benum-encoding%3Dint&"
                         "alt=json&prettyPrint=false&fields=x&$.xgafv=2&quotaUser=u&key=k",
                         ""),
                 "{'parent': '" PARENT "', 'pageSize': 5, 'filter': 'a b', 'readMask': 'name'}");
    assert_gives(
        request("GET", "/v1/" PARENT "/tensorboards/t:batchRead", "timeSeries=a&time_series=b", ""),
        "{'tensorboard': '" PARENT "/tensorboards/t', 'timeSeries': ['a', 'b']}");
    assert_gives(request("POST", JOBS,
                         "customJob.jobSpec.enableWebAccess=True&customJob.labels.a.b=c",
                         "{'job_spec': {'network': 'n'}}"),
                 "{'parent': '" PARENT "', 'customJob': {'labels': {'a.b': 'c'},"
                 "'jobSpec': {'network': 'n', 'enableWebAccess': true}}}");
}

static void test_a_bad_query_is_refused(void **state)
{
    assert_invalid(request("GET", JOBS, "pageSise=5", ""), "did you mean \"pageSize\"");
    assert_invalid(request("GET", JOBS, "pageSize=five", ""), "pageSize: expected a whole number");
    assert_invalid(request("GET", JOBS, "pageSize=1&page_size=2", ""), "it takes one value");
    assert_invalid(request("GET", JOBS, "filter.x=1", ""), "what is inside filter");
    assert_invalid(request("GET", JOBS, "filter=%ff", ""), "\"filter\": the text is not UTF-8");
    assert_invalid(request("GET", JOBS, "=1", ""), "has no field \"\"");
    assert_invalid(request("POST", JOBS, "customJob.labels.%ff=1", ""), "its name is not UTF-8");
    assert_invalid(request("POST", JOBS, "customJob.jobSpec.workerPoolSpecs.replicaCount=1", ""),
                   "what is inside workerPoolSpecs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_grpc_paths_name_their_method_and_version),
        cmocka_unit_test(test_rest_paths_name_their_method),
        cmocka_unit_test(test_the_body_is_a_field_or_the_whole),
        cmocka_unit_test(test_the_path_has_the_last_word),
        cmocka_unit_test(test_an_escape_cannot_name_another_resource),
        cmocka_unit_test(test_the_query_fills_fields),
        cmocka_unit_test(test_a_bad_query_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
