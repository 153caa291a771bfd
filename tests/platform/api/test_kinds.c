/* The standard methods on kinds that the server does not have yet: nested ones, and those whose ids
 * the client chooses. tests/e2e/test_resources.py has the rest. */
#include "platform/api/rpc/kind.h"
#include "platform/schema/codec.h"
#include "platform/schema/routing.h"
#include "support/scratch.h"
#include "support/test.h"

#define PARENT "projects/demo/locations/lab"

static const struct field_rule endpoint_rules[] = {{"displayName", HONOURED}, {NULL}};
static const struct field_rule study_rules[] = {
    {"displayName", HONOURED}, {"studySpec", HONOURED}, {NULL}};
static const struct field_rule no_rules[] = {{NULL}};
static const struct field_rule chosen_id_rules[] = {
    {"parent", HONOURED}, {"endpointId", HONOURED}, {NULL}};

static const struct kind endpoint = {"endpoints", NULL, VERTEX "Endpoint", endpoint_rules};
static const struct kind study = {"studies", NULL, VERTEX "Study", study_rules};
static const struct kind trial = {"trials", &study, VERTEX "Trial", no_rules};

static const struct rpc_method endpoint_methods[] = {
    {VERTEX "EndpointService/CreateEndpoint", "", standard_create, chosen_id_rules},
    {VERTEX "EndpointService/GetEndpoint", "", standard_get, standard_rules},
    {NULL},
};
static const struct rpc_method study_methods[] = {
    {VERTEX "VizierService/CreateStudy", "", standard_create, standard_rules},
    {VERTEX "VizierService/DeleteStudy", "", standard_delete, standard_rules},
    {NULL},
};
static const struct rpc_method trial_methods[] = {
    {VERTEX "VizierService/CreateTrial", "", standard_create, standard_rules},
    {VERTEX "VizierService/GetTrial", "", standard_get, standard_rules},
    {VERTEX "VizierService/ListTrials", "", standard_list, standard_rules},
    {NULL},
};
static const struct rpc_service *const services[] = {
    &(const struct rpc_service){"", endpoint_methods, &endpoint},
    &(const struct rpc_service){"", study_methods, &study},
    &(const struct rpc_service){"", trial_methods, &trial},
    NULL,
};

struct fixture {
    struct platform platform;
    struct access *access;
    struct arena arena;
    json_t *responses; /* kept until the test ends */
};

static int set_up(void **state)
{
    struct err err;
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_ok(folder_create(scratch_path("home").text, &err));
    assert_ok(f->platform.db = db_open(scratch_path("home/db").text, &err));
    assert_ok(f->platform.access = f->access = access_new(NULL, &err));
    f->responses = json_array();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    json_decref(f->responses);
    arena_fini(&f->arena);
    access_free(f->access);
    db_close(f->platform.db);
    free(f);
    scratch_remove("home");
    return 0;
}

/* Calls a method as a site admin. Takes `request`. The response must fit its type. */
static const json_t *invoke(struct fixture *f, const char *method, json_t *request, struct err *err)
{
    struct call call = {&f->platform, .head = &(struct request_head){.path = "", .peer = ""},
                        .arena = &f->arena, .caller = {"admin", .is_site_admin = true}};
    struct rpc rpc = {&call};
    const struct method *found = routing_find_grpc(call_format(&call, "/" VERTEX "%s", method));
    require(rpc_choose(&rpc, services, found, err));
    json_t *response = rpc_accept(&rpc, request, err) ? rpc.method->handle(&rpc, err) : NULL;
    rpc_fini(&rpc);
    if (response) {
        json_t *checked = codec_from_json(rpc.facts.response, response, err);
        require(json_equal(checked, response));
        json_decref(checked);
        json_array_append_new(f->responses, response);
    }
    return response;
}

static const json_t *create_endpoint(struct fixture *f, const char *parent, const char *id,
                                     struct err *err)
{
    return invoke(f, "EndpointService/CreateEndpoint",
                  json_pack("{ss ss s{ss}}", "parent", parent, "endpointId", id, "endpoint",
                            "displayName", "e"),
                  err);
}

static const json_t *on(struct fixture *f, const char *method, const char *name, struct err *err)
{
    return invoke(f, method, json_pack("{ss}", strstr(method, "List") ? "parent" : "name", name),
                  err);
}

static void a_chosen_id_is_checked_and_unique_in_its_region(void **state)
{
    struct fixture *f = *state;
    struct err err;
    const char *anywhere = "projects/demo/locations/-/endpoints/mine";
    assert_ok(create_endpoint(f, PARENT, "mine", &err));
    assert_ok(on(f, "EndpointService/GetEndpoint", anywhere, &err));
    assert_fails(create_endpoint(f, PARENT, "mine", &err), ERR_ALREADY_EXISTS, "endpoints/mine");
    assert_fails(create_endpoint(f, PARENT, "a/operations/1", &err), ERR_INVALID_ARGUMENT,
                 "endpointId");

    assert_ok(create_endpoint(f, PARENT "-2", "mine", &err));
    assert_fails(on(f, "EndpointService/GetEndpoint", anywhere, &err), ERR_INVALID_ARGUMENT,
                 "several regions");
}

/* REST's routes rule most of these out, but gRPC brings any text. */
static void a_name_must_be_of_the_method_s_own_kind(void **state)
{
    static const char *const names[] = {
        "mine",
        PARENT,
        PARENT "/endpoints/",
        PARENT "/endpoints/mine/",
        PARENT "/endpoints/mine/operations/1",
        PARENT "/studies/mine",
        PARENT "/endpoints/..",
        "/" PARENT "/endpoints/mine",
        "projects//locations/lab/endpoints/mine",
        "projects/-/locations/lab/endpoints/mine",
        "projects/demo/locations/../endpoints/mine",
        "projects/demo/locations/lab/a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p",
    };
    struct err err;
    assert_ok(create_endpoint(*state, PARENT, "mine", &err));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_fails(on(*state, "EndpointService/GetEndpoint", names[i], &err),
                     ERR_INVALID_ARGUMENT, "is not a");
}

static const json_t *create_trial(struct fixture *f, const char *parent, struct err *err)
{
    return invoke(f, "VizierService/CreateTrial", json_pack("{ss s{}}", "parent", parent, "trial"),
                  err);
}

static void children_need_their_parent_and_go_with_it(void **state)
{
    struct fixture *f = *state;
    struct err err;
    const char *studies[2];
    const json_t *trials[2], *found;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(found = invoke(f, "VizierService/CreateStudy",
                                 json_pack("{ss s{ss s{}}}", "parent", PARENT, "study",
                                           "displayName", "s", "studySpec"),
                                 &err));
        studies[i] = json_get_string(found, "name");
        assert_ok(trials[i] = create_trial(f, studies[i], &err));
    }
    assert_ok(found = on(f, "VizierService/ListTrials", studies[0], &err));
    const json_t *listed = json_object_get(found, "trials");
    require(json_array_size(listed) == 1 && json_equal(json_array_get(listed, 0), trials[0]));

    assert_ok(found = on(f, "VizierService/DeleteStudy", studies[0], &err));
    assert_int_equal(json_object_size(found), 0);
    assert_fails(on(f, "VizierService/GetTrial", json_get_string(trials[0], "name"), &err),
                 ERR_NOT_FOUND, "/trials/");
    assert_fails(on(f, "VizierService/ListTrials", studies[0], &err), ERR_NOT_FOUND, studies[0]);
    assert_fails(create_trial(f, studies[0], &err), ERR_NOT_FOUND, studies[0]);
    assert_ok(on(f, "VizierService/GetTrial", json_get_string(trials[1], "name"), &err));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_chosen_id_is_checked_and_unique_in_its_region),
        TEST(a_name_must_be_of_the_method_s_own_kind),
        TEST(children_need_their_parent_and_go_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
