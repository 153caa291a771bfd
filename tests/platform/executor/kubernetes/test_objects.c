/* What we make of Kubernetes' objects, and the objects that we make. */
#include "base/file.h"
#include "base/timestamp.h"
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/kubernetes/manifest.h"
#include "platform/executor/kubernetes/outlook.h"
#include "platform/executor/kubernetes/reflection.h"
#include "platform/executor/kubernetes/survey.h"
#include "platform/site/yaml.h"
#include "support/test.h"

static json_t *made;
static struct err err;

static json_t *keep(json_t *value)
{
    require(value);
    json_array_append_new(made, value);
    return value;
}

static json_t *parse(const char *yaml)
{
    json_t *value = yaml_parse(slice_of(yaml), YAML_TYPED, &err);
    assert_ok(value);
    return keep(value);
}

static void assert_is(const json_t *value, const char *yaml)
{
    if (!json_equal(value, parse(yaml)))
        fail_with("%s is not %s", json_dumps(value, JSON_ENCODE_ANY), yaml);
}

static struct kube_config configured(const char *members)
{
    struct kube_config config;
    assert_ok(
        kube_config_read(parse(path_format("{image: ours, %s}", members).text), &config, &err));
    return config;
}

static void mistakes_in_the_section_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "deploy/Containerfile"},
        {"{image: a, namespace: a/b}", "\"namespace\" must be"},
        {"{image: a, node_selector: {gpu: true}}", "node_selector: \"gpu\" must be text"},
        {"{image: a, machine_types: {big: {node_selecter: {}}}}", "machine_types: big"},
        {"{image: a, accelerators: {NVIDIA_L5: {}}}", "NVIDIA_L4"},
        {"{image: a, buckets: {claimName: data}}", "\"buckets\" must be a volume"},
        {"{image: a, mounts: [{path: data, volume: {nfs: {}}}]}", "mounts[0]: \"path\""},
        {"{image: a, buckets_path: ../x}", "inside the volume"},
        {"{image: a, restricted: true, user: 0}", "other than root"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(kube_config_read(parse(cases[i][0]), &(struct kube_config){0}, &err),
                     ERR_INVALID_ARGUMENT, cases[i][1]);
}

static void quantities_have_every_suffix(void **state)
{
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"4", 4},     {"500m", 0.5}, {"1.5Gi", 0x1.8p30},
                 {"2E", 2e18}, {"2E3", 2000}, {"+1k", 1000}};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        require(quantity_parse(slice_of(cases[i].text), &value) && value == cases[i].value);
    static const char *const bad[] = {"", "Gi", "-1", "1K", "1 Gi", "1e308Ei"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        require(!quantity_parse(slice_of(bad[i]), &value));
}

#define NODE(labels, taints, more)                                                                 \
    "- {metadata: {labels: {" labels "}}, spec: {taints: [" taints "]},"                           \
    " status: {allocatable: {cpu: 8500m, memory: 33Gi, " more "}}}\n"

static void a_survey_counts_the_nodes_that_a_pod_could_be_sent_to(void **state)
{
    struct kube_config config = configured("accelerators: {NVIDIA_L4: {node_selector: {card: rtx},"
                                           " tolerations: [{key: team, value: ml}]}}");
    json_t *labels = parse("{}"),
           *nodes = parse(NODE("", "", "") NODE(
               "", "{key: node.kubernetes.io/unreachable, effect: NoExecute}",
               "") NODE("", "{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}", "")
                              NODE("", "{key: team, value: web, effect: NoSchedule}", "")
                                  NODE("card: rtx", "{key: team, value: ml, effect: NoSchedule}",
                                       "nvidia.com/gpu: '1'")
                                      NODE("nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB",
                                           "{key: nvidia.com/gpu}", "nvidia.com/gpu: '8'")
                                          NODE("cloud.google.com/gke-accelerator: nvidia-a100-80gb",
                                               "", "nvidia.com/gpu: '8'"));
    size_t count;
    struct node_shape *shapes = survey_nodes(&config, nodes, labels, &count);
    assert_int_equal(count, 3);
    require(shapes[0].count == 2 && shapes[0].cpus == 8 && shapes[0].memory_bytes == 32 * GIB);
    require(shapes[1].count == 1 && strcmp(shapes[1].accelerator, "NVIDIA_L4") == 0);
    require(shapes[2].count == 2 && shapes[2].accelerator_count == 8);
    assert_is(labels, "NVIDIA_A100_80GB: {nvidia.com/gpu.product: [NVIDIA-A100-SXM4-80GB],"
                      " cloud.google.com/gke-accelerator: [nvidia-a100-80gb]}");
    free(shapes);
}

static json_t *jobs_for(const char *members, const struct post *posts, size_t count)
{
    struct kube_config config = configured(members);
    struct cluster_order order = {"Job_1", "demo", .posts = posts, .post_count = count,
                                  .is_spot = true};
    return keep(manifest_jobs(&(struct blueprint){&config, "site", &order}));
}

static void each_run_of_posts_that_are_alike_is_a_job(void **state)
{
    const struct post_replica one = {"a", .cpus = 1}, other = {"b", .cpus = 1},
                              large = {"c", .cpus = 2};
    const struct post posts[] = {{.replicas = &one, .replica_count = 1},
                                 {.replicas = &other, .replica_count = 1},
                                 {.replicas = &large, .replica_count = 1}};
    json_t *jobs = jobs_for("", posts, COUNT_OF(posts)), *last = json_array_get(jobs, 1);
    assert_int_equal(json_array_size(jobs), 2);
    assert_is(kube_get(json_array_get(jobs, 0), "spec.completions"), "2");
    assert_is(kube_get(last, "metadata.annotations"),
              "{trainyard/first-post: '2', trainyard/posts: '3'}");
    assert_string_not_equal(manifest_gang_name("site", "Job_1").text,
                            manifest_gang_name("site", "job-1").text);
}

static void later_layers_add_to_earlier_ones(void **state)
{
    const struct post_replica replica = {.cpus = 4, .memory_bytes = GIB, .accelerator_count = 2};
    const struct post post = {.machine_type = "g2-standard-8", "NVIDIA_L4", 2, &replica, 1};
    json_t *jobs =
        jobs_for("overcommit: 2, node_selector: {a: site, b: site}, labels: {trainyard/site: x},"
                 " machine_types: {'n1-*': {node_selector: {b: wrong}}, 'g2-*': {node_selector: "
                 "{b: type}, resources: {rdma/hca: 1}}},"
                 " accelerators: {NVIDIA_L4: {resource: x/gpu, pod: {securityContext: "
                 "{seccompProfile: null}}}},"
                 " spot: {tolerations: [{key: spot}]}",
                 &post, 1);
    json_t *template = kube_get(json_array_get(jobs, 0), "spec.template");
    assert_is(kube_get(template, "spec.nodeSelector"), "{a: site, b: type}");
    assert_is(kube_get(template, "spec.tolerations"),
              "[{key: x/gpu, operator: Exists, effect: NoSchedule}, {key: spot}]");
    assert_is(kube_get(template, "spec.securityContext"),
              "{runAsUser: 65532, runAsGroup: 65532, runAsNonRoot: true}");
    assert_is(json_object_get(kube_get(template, "metadata.labels"), SITE_LABEL), "site");
    assert_is(kube_get(json_array_get(kube_get(template, "spec.containers"), 0), "resources"),
              "{requests: {cpu: 2000m, memory: 524288Ki},"
              " limits: {cpu: 4000m, memory: 1081344Ki, x/gpu: '2', rdma/hca: 1}}");
}

static void only_a_pod_that_runs_a_users_code_has_its_projects_buckets(void **state)
{
    for (int is_our_server = 0; is_our_server < 2; is_our_server++) {
        const struct post_replica replica = {.is_our_server = is_our_server};
        char *text = json_dumps(jobs_for("buckets: {nfs: {}}, buckets_path: home/buckets",
                                         &(struct post){.replicas = &replica, 1}, 1),
                                0);
        assert_int_equal(!strstr(text, "\"subPath\": \"home/buckets/demo\""), is_our_server);
        assert_int_equal(!strstr(text, "nfs"), is_our_server);
        free(text);
    }
}

#define JOB(status)                                                                                \
    "[{metadata: {name: j, annotations: {trainyard/posts: '2'}}, spec: {completions: 2}, status: " \
    "{" status "}}]"
#define POD(index, metadata, node, status)                                                         \
    "- {metadata: {name: p" index                                                                  \
    ", annotations: {batch.kubernetes.io/job-completion-index: '" index "'}, " metadata "},"       \
    " spec: {nodeName: '" node "'}, status: {" status "}}\n"
#define IN(container, state)                                                                       \
    "containerStatuses: [{name: " container ", image: i, state: {" state "}}]"
#define UP POD("0", "", "n", IN("outpost", "running: {}"))
#define OTHER(status) UP POD("1", "", "n", status)
#define LONG_AGO "'2020-01-01T00:00:00Z'"
#define NO_ROOM                                                                                    \
    POD("1", "", "",                                                                               \
        "conditions: [{type: PodScheduled, status: 'False', message: 'no room. preemption: no'}]")
#define DISRUPTED(reason)                                                                          \
    "conditions: [{type: DisruptionTarget, status: 'True', reason: " reason "}]"

static const struct {
    const char *jobs, *pods;
    enum cluster_state state;
    const char *words;
    int post;
    bool is_out_of_memory;
} scenes[] = {
    {"[]", "[]", CLUSTER_UNKNOWN, "", -1},
    {JOB(""), UP, CLUSTER_WAITING, "not yet made", 1},
    {JOB(""), UP NO_ROOM, CLUSTER_WAITING, "Kubernetes says no room", 1},
    {JOB(""),
     POD("0", "", "n",
         "conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: " LONG_AGO "}]")
         NO_ROOM,
     CLUSTER_EVICTING, "only 1 of its 2 pods", 1},
    {JOB(""), OTHER(""), CLUSTER_WAITING, "starting on n", 1},
    {JOB(""), OTHER(IN("outpost", "running: {}")), CLUSTER_PLACED, "", -1},
    {JOB(""), OTHER(IN("c", "waiting: {reason: ErrImagePull, message: timeout}")), CLUSTER_WAITING,
     "timeout", 1},
    {JOB(""), OTHER("startTime: " LONG_AGO ", " IN("c", "waiting: {reason: ImagePullBackOff}")),
     CLUSTER_FAILED, "could not be pulled", 1},
    {JOB(""), OTHER(IN("c", "waiting: {reason: ErrImagePull, message: 401 Unauthorized}")),
     CLUSTER_FAILED, "401", 1},
    {JOB(""), OTHER(IN("c", "terminated: {reason: OOMKilled, exitCode: 137}")), CLUSTER_LOST,
     "memory", 1, true},
    {JOB(""), OTHER(IN("outpost", "terminated: {reason: OOMKilled, exitCode: 0}")), CLUSTER_LOST,
     "has ended", 1},
    {JOB(""), OTHER(IN("outpost", "terminated: {exitCode: 137}")), CLUSTER_LOST, "137", 1},
    {JOB(""), OTHER(IN("c", "terminated: {exitCode: 128, message: exec format}")), CLUSTER_FAILED,
     "exec format", 1},
    {JOB(""), OTHER(DISRUPTED("PreemptionByScheduler")), CLUSTER_EVICTING, "evicted", 1},
    {JOB(""), OTHER(DISRUPTED("DeletionByTaintManager")), CLUSTER_LOST, "ended its pod p1", 1},
    {JOB(""), OTHER("phase: Failed, reason: OutOfcpu"), CLUSTER_LOST, "OutOfcpu", 1},
    {JOB(""), UP POD("1", "deletionTimestamp: now", "n", ""), CLUSTER_EVICTING, "deleted", 1},
    {JOB(""), UP POD("1", "deletionTimestamp: now", "n", "phase: Succeeded"), CLUSTER_LOST,
     "has ended", 1},
    {JOB("failedIndexes: '0-1'"), POD("0", "", "n", "phase: Succeeded"), CLUSTER_LOST, "has gone",
     1},
};

static void the_gravest_thing_about_a_gang_is_told(void **state)
{
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        struct sighting s = {.post = -1};
        outlook_of_gang(parse(scenes[i].jobs), parse(scenes[i].pods),
                        (struct outlook_times){timestamp_now(), 300}, &s);
        if (s.state != scenes[i].state || !strstr(s.reason, scenes[i].words) ||
            s.post != scenes[i].post || s.is_out_of_memory != scenes[i].is_out_of_memory)
            fail_with("scene %zu: state %d of post %d: %s", i, s.state, s.post, s.reason);
    }
}

#define EVENT(type, name, version)                                                                 \
    "{\"type\": \"" type "\", \"object\": {\"metadata\": {\"name\": \"" name                       \
    "\", \"resourceVersion\": \"" version "\"}}}\n"

static void events_may_be_cut_anywhere(void **state)
{
    const struct slice stream = SLICE(EVENT("ADDED", "b", "2") EVENT("DELETED", "a", "3")
                                          EVENT("BOOKMARK", "", "9") "{\"type\": \"DEL");
    for (size_t cut = 0; cut <= stream.size; cut++) {
        struct reflection r;
        reflection_init(&r);
        assert_ok(reflection_take_list(
            &r, parse("{metadata: {resourceVersion: '1'}, items: [{metadata: {name: a}}]}"), &err));
        assert_ok(reflection_take_events(&r, (struct slice){stream.data, cut}, &err));
        assert_ok(reflection_take_events(&r, slice_from(stream, cut), &err));
        assert_string_equal(r.version, "9");
        require(json_object_size(r.objects) == 1 && json_object_get(r.objects, "b"));
        reflection_end_events(&r);
        assert_fails(reflection_take_events(&r, SLICE(EVENT("ERROR", "", "")), &err),
                     ERR_UNAVAILABLE, "ended");
        assert_string_equal(r.version, "");
        reflection_fini(&r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_in_the_section_are_named),
        cmocka_unit_test(quantities_have_every_suffix),
        cmocka_unit_test(a_survey_counts_the_nodes_that_a_pod_could_be_sent_to),
        cmocka_unit_test(each_run_of_posts_that_are_alike_is_a_job),
        cmocka_unit_test(later_layers_add_to_earlier_ones),
        cmocka_unit_test(only_a_pod_that_runs_a_users_code_has_its_projects_buckets),
        cmocka_unit_test(the_gravest_thing_about_a_gang_is_told),
        cmocka_unit_test(events_may_be_cut_anywhere),
    };
    made = json_array();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(made);
    return failures;
}
