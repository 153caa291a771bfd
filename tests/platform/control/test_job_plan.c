/* What the replicas of a CustomJob are told to run: expansion, variables and the rules' table. */
#include "platform/control/custom_job.h"
#include "platform/control/expansion.h"
#include "platform/control/job_plan.h"
#include "support/test.h"

#define NAME "projects/12/locations/europe-west4/customJobs/345"

static void references_expand_as_in_kubernetes(void **state)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"$(A)-$(B)$(EMPTY)", "1-2"},
        {"$(REFERENCE)", "$(A)"},
        {"$(UNSET) $() $A ${A}", "$(UNSET) $() $A ${A}"},
        {"$$(A) $$$(A) $$$$(A)", "$(A) $1 $$(A)"},
        {"$$ $ $$$", "$ $ $$"},
        {"$(A$(B))", "$(A$(B))"},
        {"$(UN$$SET)", "$(UN$$SET)"},
        {"$(A)) \\$(A)", "1) \\1"},
        {"$(A $$ $(", "$(A $ $("},
        {"$é$(A)", "$é1"},
    };
    json_t *variables =
        json_pack("{ss ss ss ss}", "A", "1", "B", "2", "EMPTY", "", "REFERENCE", "$(A)");
    struct buf out = BUF_WITH_LIMIT(KIB);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buf_clear(&out);
        expansion_apply(slice_of(cases[i][0]), variables, &out);
        assert_slice_is(buf_slice(&out), cases[i][1]);
    }
    buf_fini(&out);
    json_decref(variables);
}

struct planned {
    json_t *spec;
    struct roster roster;
};

/* The spec is written with single quotes. */
static bool plan_at(struct planned *p, const char *spec, int first_port, struct err *err)
{
    char *text = strdup(spec);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    *p = (struct planned){json_loads(text, 0, NULL)};
    free(text);
    require(p->spec);
    json_t *clients = json_pack("{ss ss}", "TRAINYARD_URL", "http://here", "no_proxy", "localhost");
    job_plan_outline(&(struct policy){0}, p->spec, &p->roster);
    bool ok = job_plan_complete(NAME, p->spec, &(struct placement){2, first_port, clients},
                                &p->roster, err);
    json_decref(clients);
    return ok;
}

static bool plan(struct planned *p, const char *spec, struct err *err)
{
    return plan_at(p, spec, 7000, err);
}

static void planned_fini(struct planned *p)
{
    roster_fini(&p->roster);
    json_decref(p->spec);
}

static const char *variable(const struct planned *p, size_t position, const char *name)
{
    return json_get_string(p->roster.replicas[position].env, name);
}

static void each_replica_gets_the_cluster_and_its_place(void **state)
{
    struct planned p;
    struct err err;
    assert_ok(plan(&p,
                   "{'workerPoolSpecs': [{'containerSpec': {}}, {},"
                   " {'replicaCount': '2', 'containerSpec': {}},"
                   " {'replicaCount': '1', 'containerSpec': {}}]}",
                   &err));
    assert_int_equal(p.roster.count, 4);
    assert_string_equal(p.roster.replicas[2].name, "workerpool2-1");
    assert_string_equal(variable(&p, 2, "CLUSTER_SPEC"),
                        "{\"cluster\":{\"workerpool0\":[\"127.0.0.1:7000\"],"
                        "\"workerpool2\":[\"127.0.0.1:7001\",\"127.0.0.1:7002\"],"
                        "\"workerpool3\":[\"127.0.0.1:7003\"]},\"environment\":\"cloud\","
                        "\"task\":{\"type\":\"workerpool2\",\"index\":1}}");
    assert_string_equal(variable(&p, 3, "TF_CONFIG"),
                        "{\"cluster\":{\"chief\":[\"127.0.0.1:7000\"],"
                        "\"ps\":[\"127.0.0.1:7001\",\"127.0.0.1:7002\"]},\"environment\":\"cloud\","
                        "\"task\":{\"type\":\"evaluator\",\"index\":0}}");
    assert_string_equal(variable(&p, 0, "MASTER_PORT"), "7004");
    assert_string_equal(variable(&p, 0, "WORLD_SIZE"), "1");
    assert_null(json_object_get(p.roster.replicas[1].env, "RANK"));
    assert_null(json_object_get(p.roster.replicas[0].env, "AIP_MODEL_DIR"));
    planned_fini(&p);
}

#define POOL(more) "{'replicaCount': '1', 'containerSpec': {" more "}}"
#define GPU_POOL(more)                                                                             \
    "{'replicaCount': '1', 'machineSpec': {'machineType': 'n1-standard-8', 'acceleratorType': "    \
    "'NVIDIA_TESLA_T4', 'acceleratorCount': 2}, 'containerSpec': {" more "}}"
#define FOR(framework) "'env': [{'name': 'TRAINYARD_FRAMEWORK', 'value': '" framework "'}]"
#define JOB(pools) "{'workerPoolSpecs': [" pools "]}"
#define MPIRUN "'command': ['sh', '-c', 'make&&/usr/bin/mpirun ./a']"

static void each_framework_gets_its_own_variables_and_no_others(void **state)
{
    static const struct {
        const char *spec;
        size_t position;
        const char *name, *value; /* "" if it is not set */
    } cases[] = {
        {JOB(POOL("") "," POOL("")), 1, "GLOO_SOCKET_IFNAME", "{{trainyard.interface.1}}"},
        {JOB(POOL("") "," POOL("")), 1, "no_proxy",
         "localhost,{{trainyard.host.0}},{{trainyard.host.1}}"},
        {JOB(POOL("") "," POOL("")), 1, "PET_NODE_RANK", "1"},
        {JOB(POOL("") "," POOL("")), 1, "LOCAL_RANK", "0"},
        {JOB(POOL("") "," POOL("")), 1, "OMPI_COMM_WORLD_SIZE", ""},
        {JOB(POOL("") "," POOL("")), 1, "DASK_SCHEDULER_ADDRESS", ""},
        {JOB(POOL("")), 0, "LOCAL_RANK", ""},
        {JOB(POOL("")), 0, "GLOO_SOCKET_IFNAME", ""},
        {JOB(POOL("")), 0, "PET_MASTER_PORT", "{{trainyard.port.1}}"},
        {JOB(POOL("") "," GPU_POOL("")), 1, "LOCAL_RANK", ""},
        {JOB(POOL("") "," GPU_POOL("")), 1, "PET_NPROC_PER_NODE", "2"},
        {JOB(POOL("") "," POOL("") "," POOL("")), 1, "PET_NNODES", "2"},
        {JOB(POOL("") "," POOL("") "," POOL("")), 2, "PET_NNODES", ""},
        {JOB(POOL(FOR("jax")) "," GPU_POOL("")), 1, "OMPI_COMM_WORLD_RANK", "1"},
        {JOB(POOL(FOR("jax")) "," GPU_POOL("")), 1, "JAX_LOCAL_DEVICE_IDS", "0,1"},
        {JOB(POOL(FOR("dask")) "," POOL("")), 1, "DASK_SCHEDULER_ADDRESS",
         "tcp://{{trainyard.address.0}}"},
        {JOB(POOL(MPIRUN) "," GPU_POOL(MPIRUN)), 0, "TRAINYARD_MPI_HOSTS",
         "workerpool0-0 {{trainyard.host.0}} {{trainyard.port.0}} 1,"
         "workerpool1-0 {{trainyard.host.1}} {{trainyard.port.1}} 2"},
        {JOB(POOL(MPIRUN) "," POOL(MPIRUN)), 1, "TRAINYARD_MPI_LEND", ""},
        {JOB(POOL(MPIRUN) "," POOL(MPIRUN)), 1, "LOCAL_RANK", ""},
        {JOB(POOL(MPIRUN) "," POOL("'command': ['sleep']")), 1, "TRAINYARD_MPI_LEND", "1"},
        {JOB(POOL(FOR("mpi")) "," POOL("")), 1, "TRAINYARD_MPI_LEND", ""},
        {JOB(POOL(FOR("mpi")) "," POOL("")), 1, "TRAINYARD_MPI_SELF", "1"},
        {JOB(POOL(MPIRUN "," FOR("none")) "," POOL(MPIRUN)), 1, "TRAINYARD_MPI_SELF", ""},
        {JOB(POOL("'args': ['--no-mpirun']") "," POOL("")), 1, "TRAINYARD_MPI_SELF", ""},
        {JOB(POOL(MPIRUN)), 0, "TRAINYARD_MPI_SELF", ""},
    };
    struct planned p;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(plan_at(&p, cases[i].spec, 0, &err));
        const char *value = variable(&p, cases[i].position, cases[i].name);
        if (strcmp(value, cases[i].value) != 0)
            fail_with("case %zu: %s is \"%s\"", i, cases[i].name, value);
        planned_fini(&p);
    }
    assert_fails(plan(&p, JOB(POOL(FOR("torch"))), &err), ERR_INVALID_ARGUMENT, "must be mpi, jax");
    planned_fini(&p);
}

static void a_jobs_own_variables_see_ours_and_replace_them(void **state)
{
    struct planned p;
    struct err err;
    assert_ok(
        plan(&p,
             "{'baseOutputDirectory': {'outputUriPrefix': 'gs://b'}, 'workerPoolSpecs': [{"
             "'pythonPackageSpec': {'pythonModule': 'm', 'args': ['$(AIP_MODEL_DIR)$(RANK)'],"
             "'env': [{'name': 'RANK', 'value': '$(RANK)$(TRAINYARD_ATTEMPT)'},"
             "        {'name': 'TRAINYARD_URL'},"
             "        {'name': 'TRAINYARD_SOURCE', 'value': 'gs://b/$(CLOUD_ML_JOB_ID)'}]}}]}",
             &err));
    const struct replica_plan *replica = p.roster.replicas;
    assert_slice_is(json_slice(json_array_get(replica->args, 0)), "gs://b/model/02");
    assert_string_equal(replica->source_uri, "gs://b/345");
    assert_string_equal(replica->python_module, "m");
    assert_null(replica->command);
    assert_string_equal(variable(&p, 0, "TRAINYARD_URL"), "");
    assert_string_equal(variable(&p, 0, "CLOUD_ML_PROJECT_ID"), "12");
    assert_string_equal(variable(&p, 0, "CLOUD_ML_REGION"), "europe-west4");
    planned_fini(&p);
}

static void many_words_that_each_fit_are_refused_together(void **state)
{
    struct buf spec = BUF_WITH_LIMIT(MIB);
    buf_printf(&spec,
               "{'workerPoolSpecs': [{'containerSpec': {'args': ['$(A)','$(A)','$(A)','$(A)',"
               "'$(A)'], 'env': [{'name': 'A', 'value': '%0100000d'}]}}]}",
               0);
    struct planned p;
    struct err err;
    assert_fails(plan(&p, buf_string(&spec), &err), ERR_INVALID_ARGUMENT, "512 KiB in all");
    planned_fini(&p);
    buf_fini(&spec);
}

static void check_rule(void *context, const struct field_rule *rule)
{
    for (const struct field_rule *own = custom_job_rules; own->path; own++)
        if (strcmp(own->path, rule->path) == 0 && (own->note || own->treatment == HONOURED))
            return;
    fail_with("%s has no rule that gives its reason", rule->path);
}

static void every_field_has_a_rule(void **state)
{
    struct err err;
    assert_ok(rules_list(message_type_find(SLICE("google.cloud.aiplatform.v1.CustomJob")),
                         custom_job_rules, check_rule, NULL, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_expand_as_in_kubernetes),
        cmocka_unit_test(each_replica_gets_the_cluster_and_its_place),
        cmocka_unit_test(each_framework_gets_its_own_variables_and_no_others),
        cmocka_unit_test(a_jobs_own_variables_see_ours_and_replace_them),
        cmocka_unit_test(many_words_that_each_fit_are_refused_together),
        cmocka_unit_test(every_field_has_a_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
