#include "platform/control/serving/file_check.h"

#include "platform/control/chores.h"
#include "platform/control/serving/deployment.h"
#include "platform/registry/export.h"

/* A chore's key is the deployment's number, which unlike its id is never used again. */
static bool find(struct txn *t, const char *number, struct deployment *d)
{
    struct err gone;
    struct cursor c = sql_query(t, "SELECT endpoint, id FROM deployments WHERE number = ?",
                                sql_int(strtoll(number, NULL, 10)));
    *d = (struct deployment){0};
    return cursor_next(&c) && deployment_find(t, cursor_text(&c, 0), cursor_text(&c, 1), d, &gone);
}

static bool is_wanted(struct txn *t, const struct deployment *d)
{
    return d->awaits_check && !deployment_is_cancelled(t, d);
}

static bool report(const struct yard *yard, const char *number, struct buf *damage, struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    struct deployment d;
    struct err why;
    bool is_awaited = find(t, number, &d) && is_wanted(t, &d), ok = true;
    if (is_awaited && damage->size) {
        err_format(&why, ERR_DATA_LOSS, "%s", buf_string(damage));
        ok = deployment_report_failure(yard, t, &d, &why, NULL, err);
    } else if (is_awaited) {
        deployment_report_checked(t, &d);
    }
    deployment_fini(&d);
    return db_end(t, ok, err);
}

static bool check(const struct yard *yard, const char *number, const atomic_bool *is_stopping,
                  struct err *err)
{
    struct deployment d;
    struct model_version version = {0};
    struct buf damage = BUF_WITH_LIMIT(DAMAGE_MAX_BYTES);
    struct txn *t = db_begin_read(yard->site.db);
    bool is_awaited = find(t, number, &d) && is_wanted(t, &d);
    bool ok = !is_awaited || registry_find(yard->site.registry, t, d.version, &version, err);
    json_t *files = registry_files(t, version.name);
    ok = db_end(t, ok, err);
    if (ok && is_awaited)
        ok = version_verify(&version, files, is_stopping, &damage, err) &&
             report(yard, number, &damage, err);
    json_decref(files);
    buf_fini(&damage);
    model_version_fini(&version);
    deployment_fini(&d);
    return ok;
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c = sql_query(t, "SELECT number FROM deployments "
                                   "WHERE NOT is_checked AND phase != 'serving' ORDER BY number");
    while (cursor_next(&c)) {
        struct deployment d;
        const char *number = cursor_text(&c, 0);
        if (find(t, number, &d) && is_wanted(t, &d))
            chores_start(yard->chores, check, number);
        else
            chores_interrupt(yard->chores, check, number);
        deployment_fini(&d);
    }
    return db_end(t, true, err);
}

const struct reconciler file_check_reconciler = {"checks of deployed models' files", step};
