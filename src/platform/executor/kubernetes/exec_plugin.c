#include "platform/executor/kubernetes/exec_plugin.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/timestamp.h"
#include "platform/executor/consult.h"
#include "platform/executor/kubernetes/api.h"
#include "platform/executor/variables.h"

#define PLUGIN_SECONDS 20
#define OUTPUT_MAX_BYTES MIB
#define EARLY_SECONDS 10 /* so that no request sets out with a credential's last breath */

bool exec_plugin_read(struct arena *arena, struct slice output, struct kube_access *access,
                      struct err *err)
{
    json_t *credential = json_loadb(output.data, output.size, 0, NULL);
    const json_t *status = json_object_get(credential, "status");
    const char *certificate = json_get_string(status, "clientCertificateData"),
               *key = json_get_string(status, "clientKeyData");
    access->token = word_format(arena, "%s", json_get_string(status, "token"));
    access->identity_pem =
        *certificate && *key ? word_format(arena, "%s\n%s\n", certificate, key) : "";
    int64_t end_us;
    access->good_seconds = INFINITY; /* until it is refused */
    if (timestamp_parse(slice_of(json_get_string(status, "expirationTimestamp")), &end_us))
        access->good_seconds = (double)(end_us - timestamp_now()) / SECOND_US - EARLY_SECONDS;
    json_decref(credential);
    return *access->token || *access->identity_pem ||
           err_set(err, ERR_UNAUTHENTICATED,
                   "it printed no credential; what it complained of is in the server's log");
}

static json_t *new_cluster_info(const struct kube_access *access)
{
    struct buf authority = BUF_WITH_LIMIT(2 * OUTPUT_MAX_BYTES);
    base64_encode(&authority, slice_of(access->authority_pem));
    json_t *info =
        json_pack("{ss ss ss ss sb}", "server", access->server, "tls-server-name",
                  access->server_name, "proxy-url", access->proxy, "certificate-authority-data",
                  buf_string(&authority), "insecure-skip-tls-verify", access->is_unverified);
    buf_fini(&authority);
    return info;
}

static struct words variables_for(struct arena *arena, const json_t *exec,
                                  const struct kube_access *access)
{
    struct words env = {0};
    words_add_each(arena, &env, (const char *const *)environ);
    const json_t *more = json_object_get(exec, "env");
    for (size_t i = 0; i < json_array_size(more); i++)
        variables_set(arena, &env, json_get_string(json_array_get(more, i), "name"),
                      json_get_string(json_array_get(more, i), "value"));
    bool wants_cluster =
        slice_is_word(slice_of(json_get_string(exec, "provideClusterInfo")), "true");
    json_t *info = json_pack("{ss ss s{sb so*}}", "apiVersion", json_get_string(exec, "apiVersion"),
                             "kind", "ExecCredential", "spec", "interactive", false, "cluster",
                             wants_cluster ? new_cluster_info(access) : NULL);
    char *text = json_dumps(info, JSON_COMPACT);
    variables_set(arena, &env, "KUBERNETES_EXEC_INFO", text ? text : "");
    free(text);
    json_decref(info);
    return env;
}

bool exec_plugin_run(struct arena *arena, const json_t *exec, const char *program,
                     struct kube_access *access, struct err *err)
{
    struct words argv = {0};
    words_add(arena, &argv, program);
    const json_t *args = json_object_get(exec, "args");
    for (size_t i = 0; i < json_array_size(args); i++)
        words_add(arena, &argv, json_slice(json_array_get(args, i)).data);
    struct buf output = BUF_WITH_LIMIT(OUTPUT_MAX_BYTES);
    bool ok = consult(argv.items, variables_for(arena, exec, access).items, NULL, PLUGIN_SECONDS,
                      &output, err) &&
              exec_plugin_read(arena, buf_slice(&output), access, err);
    buf_fini(&output);
    return ok || err_wrap(err, "its credential plugin");
}
