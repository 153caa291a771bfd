/* What `trainyard doctor` says of running jobs on this machine. */
#include <ctype.h>
#include <unistd.h>

#include "platform/executor/cuda_need.h"
#include "platform/executor/host.h"
#include "platform/executor/interpreter.h"
#include "runner/cgroup.h"

#define DELEGATION_ADVICE "start it with: systemd-run --user --scope -p Delegate=yes trainyard up"

void findings_add(json_t *findings, const char *check, const char *verdict, const char *detail)
{
    json_array_append_new(findings, json_pack("{s:s, s:s, s:o}", "check", check, "verdict", verdict,
                                              "detail", json_of_slice(slice_of(detail))));
}

#define OPEN_PORTS "a replica with its own server listens on a port of this machine, with no token"

static void check_sandbox(struct host *host, json_t *findings)
{
    if (host->bubblewrap) {
        findings_add(findings, "sandbox", "ok",
                     word_format(&host->arena, "jobs run under %s", host->bubblewrap));
        if (!host->has_network_namespaces)
            findings_add(findings, "network namespaces", "warning",
                         "they are forbidden, so " OPEN_PORTS);
        return;
    }
    findings_add(
        findings, "sandbox", "warning",
        word_format(&host->arena,
                    "%s, so jobs can reach all that the server's user can, only admins may "
                    "run code, and /gcs works only for dynamically linked programs; a "
                    "sandbox needs bubblewrap and unprivileged user namespaces; also, " OPEN_PORTS,
                    host->why_unsandboxed.message));
    if (*kernel_file_read("/proc/sys/kernel", "apparmor_restrict_unprivileged_userns").text == '1')
        findings_add(
            findings, "AppArmor", "warning",
            "user namespaces are restricted; give /usr/bin/bwrap a profile with the rule "
            "`userns,`, or set the sysctl kernel.apparmor_restrict_unprivileged_userns to 0");
    if (!file_exists(host->shim))
        findings_add(
            findings, "/gcs", "failed",
            word_format(&host->arena, "%s is missing; install Trainyard again", host->shim));
}

static void check_limit(struct host *host, const char *check, const struct cgroup_parent *parent,
                        json_t *findings)
{
    unsigned version = host->cgroups.version;
    if (host->settings.has_outer_limits)
        findings_add(findings, check, "ok", "left to the cluster");
    else if (parent->folder)
        findings_add(
            findings, check, "ok",
            word_format(&host->arena, "enforced by cgroup v%u in %s", version, parent->folder));
    else
        findings_add(findings, check, "warning",
                     word_format(&host->arena, "not enforced: %s; %s", parent->why_not.message,
                                 version == 2 ? DELEGATION_ADVICE
                                              : "run the server in a cgroup that its user owns"));
}

static void check_python(struct host *host, json_t *findings)
{
    struct arena *arena = &host->arena;
    const char *configured = host->python.interpreter;
    struct interpreter python;
    struct err err;
    if (!interpreter_find(arena, configured ? configured : "python3", host->search_path, &python,
                          &err)) {
        findings_add(findings, "python", configured ? "failed" : "warning",
                     word_format(arena, "only built-in algorithms can run: %s", err.message));
        return;
    }
    const char *found = word_format(arena, "Python %s at %s", python.version, python.program);
    if (file_exists(
            path_format("%s/lib/python%s/ensurepip/__main__.py", python.prefix, python.version)
                .text) ||
        file_exists(path_format("%s/lib64/python%s/ensurepip", python.prefix, python.version).text))
        findings_add(findings, "python", "ok", found);
    else
        findings_add(findings, "python", "warning",
                     word_format(arena,
                                 "%s lacks ensurepip, so no environment can be built; run: sudo "
                                 "apt-get install python3-venv",
                                 found));
}

static void check_find_links(struct host *host, json_t *findings)
{
    for (size_t i = 0; i < json_array_size(host->python.find_links); i++) {
        const char *place = json_string_value(json_array_get(host->python.find_links, i));
        if (*place == '/' && access(place, R_OK) != 0)
            findings_add(findings, "python.find_links", "warning",
                         word_format(&host->arena,
                                     "%s cannot be read, so pip will find nothing there", place));
    }
}

static void check_gpu(struct host *host, size_t index, json_t *findings)
{
    const struct gpu *gpu = &host->gpus.items[index];
    const char *what = *gpu->uuid ? word_format(&host->arena, "%s, %.0f GiB, %s: ", gpu->product,
                                                (double)gpu->memory_bytes / (double)GIB, gpu->uuid)
                                  : "";
    const char *why_not = gpu->why_not ? gpu->why_not : "the site keeps it for other uses";
    findings_add(
        findings, word_format(&host->arena, "GPU %zu", index), gpu->why_not ? "warning" : "ok",
        gpu->accelerator ? word_format(&host->arena, "%shanded out as %s", what, gpu->accelerator)
                         : word_format(&host->arena, "%snot handed out, as %s", what, why_not));
}

static void check_gpus(struct host *host, json_t *findings)
{
    const struct gpus *gpus = &host->gpus;
    if (!gpus->has_driver) {
        bool is_broken = gpus->has_library || file_exists("/proc/driver/nvidia");
        findings_add(findings, "GPUs", is_broken ? "warning" : "ok",
                     is_broken ? gpus->why_no_driver.message
                               : "none, as there is no NVIDIA driver");
        return;
    }
    findings_add(findings, "GPUs", "ok",
                 word_format(&host->arena, "%zu, with the driver %s, for CUDA %d.%d and older",
                             gpus->count, gpus->driver, CUDA_MAJOR(gpus->cuda),
                             CUDA_MINOR(gpus->cuda)));
    for (size_t i = 0; i < gpus->count; i++)
        check_gpu(host, i, findings);
    if (host->bubblewrap && gpus_lack_uvm(gpus))
        findings_add(findings, "CUDA", "warning", UVM_ADVICE);
}

static void check_engine(struct host *host, json_t *findings)
{
    struct arena *arena = &host->arena;
    const struct engine *engine = &host->engine;
    const char *verdict = host->settings.runtime == RUNTIME_CONTAINER ? "failed" : "warning";
    if (host->settings.runtime == RUNTIME_HOST)
        return;
    if (!engine->program) {
        findings_add(findings, "containers", verdict,
                     word_format(arena, "images outside the image map cannot run: %s",
                                 engine->why_not.message));
        return;
    }
    if (engine->is_pod)
        return;
    struct words command = engine_version_command(arena, engine);
    char said[2 * KIB];
    host_capture(&command, &engine->env, said, sizeof said);
    const char *mark = engine->is_apptainer ? APPTAINER_VERSION_MARK : ENGINE_VERSION_MARK;
    const char *version = strstr(said, mark);
    version = version ? version + strlen(mark) : "";
    if (isdigit((unsigned char)*version))
        findings_add(findings, "containers", "ok",
                     word_format(arena, "%s, version %.*s", engine->program,
                                 (int)strcspn(version, "\n"), version));
    else
        findings_add(findings, "containers", verdict,
                     word_format(arena, "`%s info` fails for the server's user: %.*s",
                                 engine->program, (int)strcspn(said, "\n"), said));
}

json_t *local_executor_diagnose(const struct local_settings *settings)
{
    json_t *findings = json_array();
    struct host host;
    struct err err;
    if (host_init(&host, settings, false, &err)) {
        findings_add(findings, "runner", "ok", host.runner);
        if (!host.engine.is_pod)
            check_sandbox(&host, findings);
        check_limit(&host, "CPU limits", &host.cgroups.cpu, findings);
        check_limit(&host, "memory limits", &host.cgroups.memory, findings);
        check_gpus(&host, findings);
        check_engine(&host, findings);
        check_python(&host, findings);
        check_find_links(&host, findings);
    } else {
        findings_add(findings, "runner", "failed", err.message);
    }
    host_fini(&host);
    return findings;
}
