/* Choosing a runtime: the image map, interpreters, pip's settings, and what is refused. */
#include <sys/stat.h>
#include <unistd.h>

#include "platform/executor/runtime.h"
#include "platform/executor/variables.h"
#include "support/gang_rig.h"
#include "support/scratch.h"
#include "support/test.h"

#define TRAINING "us-docker.pkg.dev/vertex-ai/training/"
#define GOOGLES "google-cloud-aiplatform google-cloud-storage setuptools wheel"

static struct arena arena;

static struct path put(const char *name, const char *contents)
{
    struct path path = scratch_path(name);
    struct err err;
    assert_ok(folder_create(
        path_format("%.*s", (int)(path_name(path.text) - path.text), path.text).text, &err));
    require(chmod(scratch_file(name, slice_of(contents)).text, 0755) == 0);
    return path;
}

static const char *joined(const struct words *words)
{
    return words_join(&arena, words, " ");
}

static void maps_googles_images_and_python(void **state)
{
    static const struct {
        const char *image, *python, *requirements;
    } cases[] = {
        {TRAINING "sklearn-cpu.1-0:latest", "", "scikit-learn==1.0.* numpy<2 pandas " GOOGLES},
        {TRAINING "xgboost-cpu.2-1", "", "xgboost==2.1.* pandas scikit-learn " GOOGLES},
        {TRAINING "pytorch-xla.2-4.py310:latest", "3.10", "torch==2.4.* numpy pandas " GOOGLES},
        {"europe-docker.pkg.dev/vertex-ai/training/tf-gpu.2-9@sha256:00", "",
         "tensorflow==2.9.* numpy<2 pandas " GOOGLES},
        {"gcr.io/cloud-aiplatform/training/tf-cpu.2-18:latest", "",
         "tensorflow==2.18.* pandas " GOOGLES},
        {"gcr.io/deeplearning-platform-release/base-cpu.py39", "3.9", GOOGLES},
        {"python", "", ""},
        {"python:3", "", ""},
        {"docker.io/library/python:3.12.1-slim", "3.12", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct image_entry entry;
        require(image_look_up(&arena, NULL, cases[i].image, &entry));
        assert_string_equal(entry.python_version ? entry.python_version : "", cases[i].python);
        assert_string_equal(joined(&entry.requirements), cases[i].requirements);
        assert_int_equal(entry.fallback.count > 0, strchr(cases[i].requirements, '=') != NULL);
    }
    const char *unmapped[] = {"ubuntu", "example.com/python:3", TRAINING "ray-cpu.2-9",
                              "us-docker.pkg.dev/mine/training/tf-cpu.2-9"};
    for (size_t i = 0; i < COUNT_OF(unmapped); i++)
        assert_false(image_look_up(&arena, NULL, unmapped[i], &(struct image_entry){0}));
}

static void tries_the_configured_images_first(void **state)
{
    json_t *images = json_pack("{s:{s:[s]}, s:{s:s}, s:n}", "python:3.9*", "requirements", "six",
                               "host:5000/team/*", "python", "/env/bin/python", "ubuntu");
    struct image_entry entry;
    struct err err;
    assert_ok(images_check(images, &err));
    require(image_look_up(&arena, images, "python:3.9-slim", &entry));
    assert_string_equal(joined(&entry.requirements), "six");
    require(image_look_up(&arena, images, "host:5000/team/a/b:v2", &entry));
    assert_string_equal(entry.python, "/env/bin/python");
    assert_true(image_look_up(&arena, images, "ubuntu:22.04", &entry));
    json_object_set_new(images, "x", json_pack("{s:[]}", "requirement"));
    assert_fails(images_check(images, &err), ERR_INVALID_ARGUMENT, "did you mean \"requirements\"");
    json_decref(images);
}

static void finds_interpreters_behind_shims_and_environments(void **state)
{
    unsetenv("PYENV_VERSION");
    struct path old = put("pyenv/versions/3.9.2/bin/python3.9", "ELF"),
                newer = put("pyenv/versions/3.9.10/bin/python3.9", "ELF");
    require(symlink("python3.9", scratch_path("pyenv/versions/3.9.2/bin/python3").text) == 0);
    put("pyenv/version", "3.9.2\n");
    put("pyenv/shims/python3", "#!/bin/sh");
    struct path shims = scratch_path("pyenv/shims");
    struct interpreter found;
    struct err err;
    assert_ok(interpreter_find(&arena, "python3", shims.text, &found, &err));
    assert_string_equal(found.program, old.text);
    assert_ok(interpreter_find(&arena, "python3.9", shims.text, &found, &err));
    assert_string_equal(found.program, newer.text);
    assert_fails(interpreter_find(&arena, "python3.8", shims.text, &found, &err),
                 ERR_FAILED_PRECONDITION, "no python3.8");

    put("copied/pyvenv.cfg",
        path_format("home = %s\n", scratch_path("pyenv/versions/3.9.2/bin").text).text);
    put("copied/lib/python3.9/site-packages/own.py", "");
    put("pyenv/versions/3.9.2/lib/python3.9/site-packages/unseen.py", "");
    assert_ok(interpreter_find(&arena, put("copied/bin/python", "ELF").text, "", &found, &err));
    assert_string_equal(found.program, old.text);
    assert_string_equal(found.version, "3.9");
    struct words sites = {0};
    interpreter_add_sites(&arena, &found, NULL, &sites);
    assert_string_equal(joined(&sites), scratch_path("copied/lib/python3.9/site-packages").text);
    assert_fails(interpreter_find(&arena, put("wrapper", "#!/bin/sh").text, "", &found, &err),
                 ERR_FAILED_PRECONDITION, "not a script");
}

static void takes_only_pips_index_settings(void **state)
{
    clearenv();
    setenv("PIP_CONFIG_FILE",
           put("pip.conf",
               "[install]\ntimeout: 5\n[global]\ntimeout = 9\ntarget = /x\nretries = 1\n"
               "# a comment\nextra-index-url =\n  https://me:pw@a.test:8/s\n  http://b.test\n"
               "[download]\npre = true\n")
               .text,
           1);
    setenv("PIP_RETRIES", "2", 1);
    setenv("PIP_FIND_LINKS", "/replaced", 1);
    setenv("https_proxy", "http://proxy.test", 1);
    struct python_config config = {.find_links = json_pack("[s]", "/my wheels"), .no_index = true};
    struct pip_settings pip = pip_settings_gather(&arena, &config);
    json_decref(config.find_links);

    assert_string_equal(variables_get(&pip.variables, "PIP_TIMEOUT"), "5");
    assert_string_equal(variables_get(&pip.variables, "PIP_RETRIES"), "2");
    assert_string_equal(variables_get(&pip.identity, "PIP_FIND_LINKS"), "file:///my%20wheels");
    assert_string_equal(variables_get(&pip.identity, "PIP_NO_INDEX"), "1");
    const char *absent[] = {"PIP_TARGET", "PIP_PRE", "PIP_CONFIG_FILE", "https_proxy"};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        assert_null(variables_get(&pip.variables, absent[i]));
    assert_null(variables_get(&pip.identity, "PIP_RETRIES"));
    assert_contains(joined(&pip.hosts), "a.test b.test");
    assert_contains(joined(&pip.paths), "/my wheels");
    assert_string_equal(joined(&pip.proxies), "https_proxy=http://proxy.test");
}

static void refuses_what_cannot_run(void **state)
{
    struct host host = {.search_path = ""};
    json_t *command = json_pack("[s]", "true"), *nul = json_pack("[s%]", "a\0b", (size_t)3),
           *env = json_pack("{s:s}", "A=B", "");
    const struct {
        enum runtime_choice choice;
        struct replica_plan replica;
        enum err_code code;
        const char *words;
    } cases[] = {
        {RUNTIME_AUTO,
         {.image = "ubuntu", .command = command},
         ERR_UNIMPLEMENTED,
         "--runtime host"},
        {RUNTIME_CONTAINER,
         {.image = "python", .command = command},
         ERR_UNIMPLEMENTED,
         "--runtime auto"},
        {RUNTIME_HOST, {.image = "ubuntu", .args = command}, ERR_INVALID_ARGUMENT, "ENTRYPOINT"},
        {RUNTIME_AUTO,
         {.image = "python", .command = command},
         ERR_FAILED_PRECONDITION,
         "no python3"},
        {RUNTIME_AUTO,
         {.image = "trainyard", .python_module = "m"},
         ERR_INVALID_ARGUMENT,
         "no Python"},
        {RUNTIME_AUTO, {.image = "trainyard", .args = nul}, ERR_INVALID_ARGUMENT, "NUL"},
        {RUNTIME_AUTO, {.image = "trainyard", .env = env}, ERR_INVALID_ARGUMENT, "A=B"},
        {RUNTIME_AUTO,
         {.image = "trainyard", .source_uri = "gs://b/../../x"},
         ERR_INVALID_ARGUMENT,
         "gs://BUCKET/OBJECT"},
        {RUNTIME_AUTO,
         {.image = "python", .package_uris = command},
         ERR_INVALID_ARGUMENT,
         "gs://BUCKET/OBJECT"},
    };
    struct runtime runtime;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        host.settings.runtime = cases[i].choice;
        assert_fails(runtime_choose(&arena, &host, &cases[i].replica, &runtime, &err),
                     cases[i].code, cases[i].words);
    }
    host.settings.runtime = RUNTIME_HOST; /* which needs no Python for a plain command */
    assert_ok(runtime_choose(&arena, &host, &cases[0].replica, &runtime, &err));
    json_decref(command);
    json_decref(nul);
    json_decref(env);
}

static void runs_any_image_with_the_servers_path(void **state)
{
    put("tools/greet", "#!/bin/sh\necho hello\n");
    setenv("PATH", path_format("%s:/usr/bin:/bin", scratch_path("tools").text).text, 1);
    struct gang_rig *rig = gang_rig_new(RUNTIME_HOST, "{}");
    gang_rig_start_script(rig, "g", (struct replica_plan){.image = "ubuntu"}, "greet");
    gang_rig_await_end(rig, "g");
    assert_contains(gang_rig_log(rig, "g"),
                    "notice: Runtime: the host, with the server's PATH in place of ubuntu");
    assert_contains(gang_rig_log(rig, "g"), "out: hello\n");
    gang_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_googles_images_and_python),
        cmocka_unit_test(tries_the_configured_images_first),
        cmocka_unit_test(finds_interpreters_behind_shims_and_environments),
        cmocka_unit_test(takes_only_pips_index_settings),
        cmocka_unit_test(refuses_what_cannot_run),
        cmocka_unit_test(runs_any_image_with_the_servers_path),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_fini(&arena);
    return failures;
}
