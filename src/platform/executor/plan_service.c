#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/pool.h"
#include "platform/executor/planning.h"
#include "platform/executor/variables.h"
#include "runner/bridge.h"
#include "runner/python.h"

#define FIRST_UNPRIVILEGED_PORT 1024

void plan_server_command(struct planner *p)
{
    struct words *command = &p->plan->command;
    if (p->runtime.kind != RUNS_BUILT_IN) {
        WORDS_ADD(p->arena, command,
                  word_format(p->arena, "%s/" PYTHON_LAYER "/bin/python", p->plan->job_folder),
                  word_format(p->arena, "%s/serve.py", p->host->model_server),
                  p->runtime.model_server);
        words_add_strings(p->arena, command, p->replica->args);
        return;
    }
    double most = (double)MIN(machine_cpu_count(), POOL_MAX_THREADS);
    double threads = p->replica->cpus > 0 ? fmin(ceil(p->replica->cpus), most) : most;
    WORDS_ADD(p->arena, command, p->host->program, "serve", "--threads",
              word_format(p->arena, "%.0f", threads));
    struct words args = {0};
    words_add_strings(p->arena, &args, p->replica->args);
    if (args.count) /* a spec may name the verb, as a job's does */
        words_add_each(p->arena, command, args.items + (strcmp(args.items[0], "serve") == 0));
}

static uint64_t setting(const json_t *probe, const char *name, uint64_t otherwise)
{
    double value = json_get_number(probe, name);
    return value >= 1 ? (uint64_t)fmin(value, INT32_MAX) : otherwise;
}

/* The defaults are Vertex's. */
static struct probe_plan plan_probe(struct arena *arena, const json_t *probe)
{
    struct probe_plan plan = {.initial_delay_seconds = setting(probe, "initialDelaySeconds", 0),
                              .period_seconds = setting(probe, "periodSeconds", 10),
                              .timeout_seconds = setting(probe, "timeoutSeconds", 1),
                              .success_threshold = setting(probe, "successThreshold", 1),
                              .failure_threshold = setting(probe, "failureThreshold", 3)};
    words_add_strings(arena, &plan.command, probe_command(probe));
    return plan;
}

/* The client variables name the server by a loopback address: http://HOST:PORT. */
void plan_way_out(struct planner *p)
{
    const char *url = variables_get(&p->plan->job.env, "TRAINYARD_URL");
    struct slice rest = slice_of(url ? url : "");
    if (!slice_take_prefix(&rest, SLICE("http://")))
        return;
    bool is_six = slice_take_prefix(&rest, SLICE("["));
    const char *host = arena_copy(p->arena, slice_take_until(&rest, is_six ? ']' : ':')).data;
    slice_take_prefix(&rest, SLICE(":"));
    unsigned long port = strtoul(rest.data, NULL, 10);
    struct tcp_address address;
    if (port && port <= UINT16_MAX && tcp_address_parse(&address, host, (unsigned)port) &&
        (strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0)) {
        p->plan->service.server_host = host;
        p->plan->service.server_port = port;
    }
}

static bool find_free_port(uint64_t *port, struct err *err)
{
    struct tcp_address address;
    tcp_address_parse(&address, "127.0.0.1", 0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = (fd >= 0 && bind(fd, &address.any, address.size) == 0 &&
               getsockname(fd, &address.any, &address.size) == 0) ||
              err_system(err, "cannot find a free port");
    if (fd >= 0)
        close(fd);
    *port = ntohs(address.four.sin_port);
    return ok;
}

/* As in AIP_HTTP_PORT=8080, --port 8080 and 0.0.0.0:8080. `before` is the text up to a number. */
static bool introduces_port(struct slice before)
{
    static const char *const leads[] = {"port=", "port ",    "port",       "-p ",
                                        "-p",    "0.0.0.0:", "localhost:", "127.0.0.1:",
                                        "[::]:", " :",       "=:"};
    for (size_t i = 0; i < COUNT_OF(leads); i++) {
        size_t size = strlen(leads[i]);
        if (before.size >= size && slice_is_word(slice_from(before, before.size - size), leads[i]))
            return true;
    }
    return slice_equal(before, SLICE(":"));
}

/* $(AIP_HTTP_PORT) has been expanded by now, and many commands spell the number out. */
static void replace_port(struct arena *arena, struct words *words, const char *old, const char *new)
{
    for (size_t i = 0; i < words->count; i++) {
        const char **word = &words->items[i];
        for (const char *at = *word; (at = strstr(at, old));) {
            int offset = (int)(at - *word);
            struct slice before = offset || !i ? slice_between(*word, at) : slice_of(word[-1]);
            at += strlen(old);
            if (isalnum((unsigned char)*at) || !introduces_port(before))
                continue;
            *word = word_format(arena, "%.*s%s%s", offset, *word, new, at);
            at = *word + offset + strlen(new);
        }
    }
}

static bool move_port(struct planner *p, struct err *err)
{
    struct service_plan *service = &p->plan->service;
    if (!find_free_port(&service->port, err))
        return false;
    const char *old = word_format(p->arena, "%u", p->replica->http_port),
               *new = word_format(p->arena, "%u", (unsigned)service->port);
    struct words *lists[] = {&p->plan->command, &service->startup.command, &service->health.command,
                             &service->liveness.command};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        replace_port(p->arena, lists[i], old, new);
    struct words *env = &p->plan->job.env;
    for (size_t i = 0; i < env->count; i++) /* the server's own address stays */
        if (memmem(env->items[i], strcspn(env->items[i], "="), "PORT", 4))
            replace_port(p->arena, &(struct words){env->items + i, 1}, old, new);
    variables_set(p->arena, env, "AIP_HTTP_PORT", new);
    words_add(p->arena, &p->plan->warnings,
              word_format(p->arena, "The replica is to listen on port %s in place of %s%s", new,
                          old,
                          service->has_own_network
                              ? ", which is reserved."
                              : ", since it has no network of its own here. Whoever can reach that "
                                "port needs no token."));
    return true;
}

bool plan_service(struct planner *p, struct err *err)
{
    const struct replica_plan *r = p->replica;
    struct service_plan *service = &p->plan->service;
    *service =
        (struct service_plan){.socket = word_format(p->arena, "%s/%s", p->places->sockets, r->name),
                              .startup = plan_probe(p->arena, r->startup_probe),
                              .health = plan_probe(p->arena, r->health_probe),
                              .liveness = plan_probe(p->arena, r->liveness_probe)};
    bool inherits = p->runtime.is_our_server && !service->startup.command.count &&
                    !service->health.command.count && !service->liveness.command.count;
    /* The built-in server opens no port and runs no user's code, so it is spared the time. */
    service->has_own_network = (p->is_contained && p->has_own_root) ||
                               (!p->is_contained && p->host->has_network_namespaces &&
                                !(inherits && p->runtime.kind == RUNS_BUILT_IN));
    if (inherits)
        return true;
    if (service->has_own_network && !p->runtime.is_our_server)
        plan_way_out(p);
    if (!service->has_own_network && p->runtime.is_our_server)
        WORDS_ADD(p->arena, &p->plan->command, "--host", "127.0.0.1");
    service->port = r->http_port;
    variables_set(p->arena, &p->plan->job.env, "AIP_HTTP_PORT",
                  word_format(p->arena, "%u", r->http_port));
    return ((service->has_own_network || plan_pod_has_one_server(p)) &&
            (p->is_contained || service->port >= FIRST_UNPRIVILEGED_PORT) &&
            service->port != service->server_port) ||
           move_port(p, err);
}
