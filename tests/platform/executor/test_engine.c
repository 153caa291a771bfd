/* The command lines of podman and Docker, and the `containers` section. No engine is run. */
#include <sys/stat.h>

#include "platform/executor/engine.h"
#include "runner/keeper.h"
#include "support/gang_rig.h"
#include "support/scratch.h"
#include "support/test.h"

static struct arena arena;

static const char *joined(const struct words *words)
{
    return words_join(&arena, words, " ");
}

/* On a machine that has the one program. The engine points into `section`. */
static bool find(const char *program, const json_t *section, struct engine *engine, struct err *err)
{
    scratch_remove("podman");
    scratch_remove("docker");
    require(chmod(scratch_file(program, SLICE("")).text, 0755) == 0);
    return engine_find(&arena, section, scratch_path("").text, engine, err);
}

static struct container_plan plan_of(const char *program, const char *section_text,
                                     const char *image, struct container_wish wish)
{
    json_t *section = json_loads(section_text, 0, NULL);
    struct container_plan plan = {.folder = "/c"};
    struct engine engine;
    struct err err;
    wish.name = "name";
    wish.runner = "/runner";
    assert_ok(find(program, section, &engine, &err));
    assert_ok(engine_admit(&arena, &engine, image, &wish.image, &err));
    assert_ok(engine_plan(&arena, &engine, &wish, &plan, &err));
    struct words *commands[] = {&plan.pull, &plan.run, &plan.remove};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        for (size_t j = 0; j < commands[i]->count; j++)
            commands[i]->items[j] = j ? word_format(&arena, "%s", commands[i]->items[j]) : program;
    json_decref(section);
    return plan;
}

static struct container_wish job_with_gpus(void)
{
    struct container_wish wish = {.millicpus = 1050, .memory_bytes = GIB};
    WORDS_ADD(&arena, &wish.gpus, "GPU-a", "GPU-b");
    WORDS_ADD(&arena, &wish.mounts, MOUNT_WRITE, "/my buckets", "/gcs");
    return wish;
}

static void writes_dockers_lines(void **state)
{
    struct container_plan plan = plan_of("docker", "{}", "ubuntu", job_with_gpus());
    assert_string_equal(joined(&plan.pull), "docker pull");
    assert_string_equal(plan.transport, "");
    assert_string_equal(joined(&plan.remove), "docker rm --force --volumes name");
    assert_true(words_have(&plan.env, "DOCKER_CONFIG=/c/login"));
    assert_string_equal(
        joined(&plan.run),
        "docker run --rm --name name --pull never --log-driver none --no-healthcheck --init=false "
        "--workdir / --entrypoint /.trainyard/runner --network host "
        "--security-opt no-new-privileges --security-opt label=disable --user 0:0 --cap-drop ALL "
        "--cap-add CHOWN --cap-add DAC_OVERRIDE --cap-add FOWNER --cap-add KILL --cap-add SETGID "
        "--cap-add SETPCAP --cap-add SETUID --shm-size 1073741824 --memory 1073741824 "
        "--memory-swap 1073741824 --cpus 1.050 --oom-score-adj 500 --gpus \"device=GPU-a,GPU-b\" "
        "--volume /runner:/.trainyard/runner:ro --volume /c/door:/.trainyard/door:ro "
        "--volume /my buckets:/gcs:rw");
}

static void writes_podmans_lines(void **state)
{
    const char *section = "{\"arguments\": [\"--root\", \"/r\"], \"run_arguments\": [\"--last\"],"
                          " \"insecure_registries\": [\"lab:*\"]}";
    struct container_plan plan = plan_of("podman", section, "lab:5000/a", job_with_gpus());
    assert_string_equal(joined(&plan.pull),
                        "podman --root /r pull --authfile /c/login/config.json --tls-verify=false");
    assert_string_equal(plan.transport, "docker://");
    assert_string_equal(joined(&plan.remove),
                        "podman --root /r rm --force --volumes --time 0 name");
    assert_contains(joined(&plan.run), "--http-proxy=false");
    assert_contains(joined(&plan.run),
                    "--device nvidia.com/gpu=GPU-a --device nvidia.com/gpu=GPU-b");
    assert_string_equal(plan.run.items[plan.run.count - 1], "--last");

    plan = plan_of("podman", section, "gcr.io/a", job_with_gpus());
    assert_false(words_have(&plan.pull, "--tls-verify=false"));
    assert_int_equal(plan_of("podman", "{}", "localhost/a", job_with_gpus()).pull.count, 0);
}

static void gives_no_network_gpus_or_limits_unless_it_should(void **state)
{
    static const char *const programs[] = {"podman", "docker"};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct container_wish wish = {.millicpus = 1, .memory_bytes = 1, .has_own_network = true};
        struct container_plan plan = plan_of(programs[i], "{\"limits\": false}", "a", wish);
        assert_contains(joined(&plan.run), "--network none");
        assert_contains(joined(&plan.run), "--env NVIDIA_VISIBLE_DEVICES=void");
        assert_false(words_have(&plan.run, "--memory") || words_have(&plan.run, "--cpus"));
    }
}

static void refuses_what_it_cannot_do(void **state)
{
    static const char *const cases[][3] = {
        {"podman", "{\"engine\": \"lxc\"}", "podman or docker"},
        {"podman", "{\"argument\": []}", "did you mean"},
        {"docker", "{\"insecure_registries\": [\"a\"]}", "daemon.json"},
    };
    struct engine engine;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *section = json_loads(cases[i][1], 0, NULL);
        assert_fails(find(cases[i][0], section, &engine, &err), ERR_INVALID_ARGUMENT, cases[i][2]);
        json_decref(section);
    }
    assert_ok(find("other", NULL, &engine, &err));
    assert_null(engine.program);
    assert_contains(engine.why_not.message, "sudo apt-get install podman");

    json_t *section = json_pack("{s[s]}", "allowed_images", "docker.io/library/*");
    struct container_wish wish = {.name = "name", .runner = "/a:b"};
    assert_ok(find("podman", section, &engine, &err));
    assert_fails(engine_admit(&arena, &engine, "team/a", &wish.image, &err),
                 ERR_FAILED_PRECONDITION, "allowed_images");
    assert_fails(engine_admit(&arena, &engine, "--rm", &wish.image, &err), ERR_INVALID_ARGUMENT,
                 "\"--rm\" is not the name of an image");
    assert_ok(engine_admit(&arena, &engine, "ubuntu", &wish.image, &err));
    assert_fails(engine_plan(&arena, &engine, &wish, &(struct container_plan){"/c"}, &err),
                 ERR_FAILED_PRECONDITION, "colon");
    json_decref(section);
}

static void hands_over_only_the_login_of_that_registry(void **state)
{
    json_t *logins = json_pack("{s{ssss} s{ssss}}", "docker.io", "username", "me", "password", "pw",
                               "gcr.io", "username", "other", "password", "other");
    struct path folder = scratch_path("container"),
                file = path_join(folder.text, KEEPER_LOGIN_FILE);
    struct container_plan plan = {.folder = folder.text, .repository = "docker.io/team/a"};
    struct buf text = BUF_WITH_LIMIT(KIB);
    struct stat status;
    struct err err;
    assert_ok(engine_prepare(&plan, logins, &err) && file_read(file.text, &text, &err));
    assert_slice_is(buf_slice(&text),
                    "{\"auths\": {\"https://index.docker.io/v1/\": {\"auth\": \"bWU6cHc=\"}}}\n");
    require(stat(file.text, &status) == 0 && (status.st_mode & 077) == 0);
    buf_fini(&text);
    json_decref(logins);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_dockers_lines),
        cmocka_unit_test(writes_podmans_lines),
        cmocka_unit_test(gives_no_network_gpus_or_limits_unless_it_should),
        cmocka_unit_test(refuses_what_it_cannot_do),
        cmocka_unit_test(hands_over_only_the_login_of_that_registry),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_fini(&arena);
    return failures;
}
