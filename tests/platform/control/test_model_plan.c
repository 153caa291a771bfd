/* What a replica that serves a model is told to run. */
#include "platform/control/serving/model_plan.h"
#include "support/test.h"

static const struct model_place place = {"demo", "11", "22", "n1-standard-4"};

struct planned {
    struct model_version version;
    struct roster roster;
    struct replica_plan replica;
    struct model_routes routes;
};

/* The containerSpec is written with single quotes. */
static void plan(struct planned *p, const char *container)
{
    char *text = strdup(container);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    *p = (struct planned){{
        .name = "projects/12/locations/europe-west4/models/m@3",
        .model = json_pack("{so}", "containerSpec", json_loads(text, 0, NULL)),
        .folder = {"/home/models/7"},
        .storage_uri = "gs://copies/7",
    }};
    free(text);
    require(p->version.model);
    struct err err;
    p->routes = model_plan_routes(&p->version, &place);
    require(model_plan_fill(&p->version, &place, NULL, &p->roster, &p->replica, &err));
    json_decref(p->version.model); /* the plan must outlive it */
    p->version = (struct model_version){0};
}

static void the_contract_has_vertexs_defaults(void **state)
{
    struct planned p;
    plan(&p, "{'imageUri': 'trainyard'}");
    assert_string_equal(p.replica.image, "trainyard");
    assert_string_equal(p.replica.model_folder, "/home/models/7");
    assert_int_equal(p.replica.http_port, 8080);
    assert_true(p.routes.is_ours);
    static const char *const expected[][2] = {
        {"AIP_HTTP_PORT", "8080"},
        {"AIP_PREDICT_ROUTE", "/v1/endpoints/11/deployedModels/22:predict"},
        {"AIP_HEALTH_ROUTE", "/v1/endpoints/11/deployedModels/22"},
        {"AIP_STORAGE_URI", "gs://copies/7"},
        {"AIP_PROJECT_NUMBER", "12"},
        {"AIP_MACHINE_TYPE", "n1-standard-4"},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(json_get_string(p.replica.env, expected[i][0]), expected[i][1]);
    roster_fini(&p.roster);
}

static void a_container_names_its_port_routes_and_probes(void **state)
{
    struct planned p;
    plan(&p, "{'imageUri': 'trainyard/sklearn', 'command': ['serve', '$(AIP_HTTP_PORT)', '$(B)'],"
             " 'env': [{'name': 'B', 'value': '$(AIP_STORAGE_URI)/b'}],"
             " 'ports': [{'containerPort': 7080}, {'containerPort': 7081}],"
             " 'predictRoute': 'a b\\r\\n', 'healthRoute': '/ping',"
             " 'healthProbe': {'httpGet': {'path': '/ready'}},"
             " 'livenessProbe': {'exec': {'command': ['true']}}}");
    assert_false(p.routes.is_ours);
    assert_int_equal(p.replica.http_port, 7080);
    assert_string_equal(json_get_string(p.replica.env, "AIP_HTTP_PORT"), "7080");
    assert_string_equal(json_string_value(json_array_get(p.replica.command, 1)), "7080");
    assert_string_equal(json_string_value(json_array_get(p.replica.command, 2)), "gs://copies/7/b");
    assert_string_equal(p.routes.predict, "/a%20b%0D%0A");
    assert_string_equal(p.routes.health, "/ready");
    assert_null(p.replica.health_probe);
    assert_non_null(json_object_get(p.replica.liveness_probe, "exec"));
    roster_fini(&p.roster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_contract_has_vertexs_defaults),
        cmocka_unit_test(a_container_names_its_port_routes_and_probes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
