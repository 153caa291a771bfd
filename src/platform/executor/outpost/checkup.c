/* What `trainyard doctor` says of a node. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/number.h"
#include "base/timestamp.h"
#include "platform/executor/outpost/camp.h"
#include "platform/executor/outpost/outpost.h"
#include "platform/executor/remote/link.h"
#include "platform/executor/staging_config.h"

#define MOST_SKEW_SECONDS 2

static json_t *ask_server(const char *text, json_t *findings)
{
    struct ticket ticket;
    struct err err;
    struct link *link = ticket_parse(slice_of(text), &ticket, &err)
                            ? link_dial(&ticket, message_new("doctor", NULL), -1, &err)
                            : NULL;
    json_t *answer = link ? link_receive(link, NULL, &err) : NULL;
    link_close(link);
    if (!answer)
        err_append(&err, "; the server must be up, and executor.address be one that nodes reach");
    findings_add(
        findings, "our address", answer ? "ok" : "failed",
        answer ? path_format("the server answers at %s", host_port_format(&ticket.server).text).text
               : err.message);
    return answer;
}

static void check_clock(const json_t *answer, json_t *findings)
{
    double skew = fabs((double)timestamp_now() - json_get_number(answer, "time")) / SECOND_US;
    if (skew > MOST_SKEW_SECONDS)
        findings_add(findings, "clock", "warning",
                     path_format("it is %.0f s from the server's, and so will be the times of "
                                 "logs and charges; run NTP on both",
                                 skew)
                         .text);
}

static void check_buckets(const struct node_config *node, json_t *findings)
{
    const char *folder = node->buckets ? node->buckets : "";
    bool is_there = file_is_folder(folder), ok = is_there && access(folder, R_OK | X_OK) == 0;
    findings_add(findings, "storage", ok ? "ok" : "failed",
                 path_format(ok         ? "the buckets are at %s"
                             : is_there ? "this user may not read %s"
                                        : "%s is not there; see executor.node.buckets",
                             folder)
                     .text);
}

static void check_client(const struct staging_config *config, json_t *findings)
{
    struct arena arena = {0};
    const char *search_path = getenv("PATH");
    const char *program = staging_config_program(config, &arena, search_path ? search_path : "");
    const char *lack = !program || access(program, X_OK) != 0
                           ? "its client is not installed; see staging.program"
                       : access("/dev/fuse", R_OK | W_OK) != 0 ? "this user may not open /dev/fuse"
                                                               : NULL;
    findings_add(findings, "storage", lack ? "failed" : "ok",
                 path_format(lack ? "/gcs cannot be mounted: %s" : "/gcs is mounted by %s",
                             lack ? lack : program)
                     .text);
    arena_fini(&arena);
}

static void check_staging(const struct node_config *node, const struct camp *camp, json_t *findings)
{
    struct staging_config config;
    struct statvfs disk;
    struct err err;
    if (!staging_config_read(node->staging, &config, &err))
        findings_add(findings, "storage", "failed", err.message);
    else if (node_config_gcs(node) == GCS_MOUNTED)
        check_client(&config, findings);
    else if (statvfs(camp->base.text, &disk) == 0)
        findings_add(findings, "storage", "ok",
                     path_format("inputs are staged to %s, which has %s free", camp->base.text,
                                 number_of_bytes(disk.f_bavail * disk.f_frsize).text)
                         .text);
}

static void check_node(const json_t *object, json_t *findings)
{
    struct node_config node;
    struct camp camp;
    struct err err;
    if (!node_config_read(object, &node, &err) || !camp_choose_ground(&camp, &node, &err)) {
        findings_add(findings, "executor.node", "failed", err.message);
        return;
    }
    if (node_config_gcs(&node) == GCS_SHARED)
        check_buckets(&node, findings);
    else
        check_staging(&node, &camp, findings);
    struct local_settings settings = node_config_settings(&node);
    settings.gangs_folder = settings.home_folder = camp.base.text;
    settings.cache_folder = camp.cache.text;
    json_t *more = local_executor_diagnose(&settings);
    json_array_extend(findings, more);
    json_decref(more);
}

json_t *outpost_diagnose(const struct outpost_options *options)
{
    signal(SIGPIPE, SIG_IGN);
    json_t *findings = json_array(), *answer = ask_server(options->ticket, findings);
    if (answer) {
        check_clock(answer, findings);
        node_config_extend(json_object_get(answer, "node"), options->extras);
        check_node(json_object_get(answer, "node"), findings);
    }
    json_decref(answer);

    char host[256] = "";
    gethostname(host, sizeof host - 1);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_t *finding = json_array_get(findings, i);
        struct path check = path_format("%s: %s", host, json_get_string(finding, "check"));
        json_object_set_new(finding, "check", json_of_slice(slice_of(check.text)));
    }
    return findings;
}
