#include "platform/control/dispatch.h"

#include "platform/db/resources.h"
#include "platform/site/clients.h"

void dispatch_outline(const struct yard *yard, const struct workload *w, const json_t *owner,
                      struct roster *roster)
{
    w->kind->outline(yard, owner, roster);
    struct machine_size total = roster_total(roster);
    for (struct replica_plan *r = roster->replicas; r < roster->replicas + roster->count; r++)
        replica_plan_resize(r, policy_scale(&yard->policy, replica_plan_size(r), total));
}

static bool prepare_clients(const struct control_settings *site, const struct workload *w,
                            const struct attempt *a, const struct token *token, json_t *variables,
                            struct err *err)
{
    struct client_setup setup = {site->url, token->text, w->project.id, site->authority_pem};
    struct path folder;
    return site->executor->make_folder(site->executor, a->gang.text, &folder, err) &&
           clients_prepare(&setup, folder.text, variables, err);
}

bool dispatch_start(const struct yard *yard, const struct workload *w, const struct attempt *a,
                    const struct token *token, struct err *err)
{
    const struct control_settings *site = &yard->site;
    if (!w->is_trusted && !yard->policy.is_sandboxed)
        return err_set(err, ERR_PERMISSION_DENIED,
                       "the server can no longer put jobs in a sandbox, so only the site's admins "
                       "may run them");
    struct txn *t = db_begin_read(site->db);
    json_t *owner = resource_get(t, w->owner, err), *variables = json_object();
    struct roster roster = {0};
    struct placement placement = {a->number, a->first_port, variables};
    struct path buckets;
    bool ok = db_end(t, owner, err) &&
              buckets_project_folder(site->buckets, &w->project, &buckets, err) &&
              prepare_clients(site, w, a, token, variables, err);
    if (ok) {
        dispatch_outline(yard, w, owner, &roster);
        struct gang_plan plan = {a->gang.text, w->project.id, buckets.text, roster.replicas,
                                 roster.count};
        ok = w->kind->complete(yard, w, owner, &placement, &roster, err) &&
             site->executor->start(site->executor, &plan, err);
    }
    roster_fini(&roster);
    json_decref(variables);
    json_decref(owner);
    return ok;
}
