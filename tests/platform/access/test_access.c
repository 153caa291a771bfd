#include <sys/stat.h>
#include <unistd.h>

#include "base/timestamp.h"
#include "platform/access/credentials.h"
#include "platform/access/isolation.h"
#include "platform/access/principals.h"
#include "support/disk.h"
#include "support/scratch.h"
#include "support/test.h"

#define READ "storage.objects.get"
#define WRITE "storage.objects.create"
#define GRANT "resourcemanager.projects.setIamPolicy"
#define ROBOT "robot@demo" SERVICE_ACCOUNT_DOMAIN

/* Each test works inside one write transaction, which is undone afterwards. */
static struct db *db;
static struct txn *t;
static struct access *rules;
static struct project demo, lab;
static struct err err;

static int begin(void **state)
{
    assert_ok(db = db_open(scratch_path("db").text, &err));
    assert_ok(rules = access_new(NULL, &err));
    t = db_begin_write(db);
    assert_ok(project_ensure(t, SLICE("demo"), &demo, &err));
    assert_ok(project_ensure(t, SLICE("lab"), &lab, &err));
    return 0;
}

static int end(void **state)
{
    err_format(&err, ERR_CANCELLED, "no statement failed");
    assert_fails(db_end(t, false, &err), ERR_CANCELLED, "");
    access_free(rules);
    db_close(db);
    return 0;
}

/* A site admin for a NULL role, and otherwise a member of demo. */
static struct principal user(const char *name, const char *role)
{
    struct principal p;
    assert_ok(principal_add_user(t, name, !role, &p, &err));
    assert_ok(!role || binding_add(t, &p, &demo, role, &err));
    return p;
}

static struct principal robot(const char *role)
{
    struct principal p;
    assert_ok(principal_add_service_account(t, &demo, "robot", &p, &err));
    assert_ok(binding_add(t, &p, &demo, role, &err));
    return p;
}

static struct token issue(struct credential credential)
{
    struct token token;
    assert_ok(credential_add_token(t, &credential, &token, &err));
    return token;
}

static bool opens(struct token token)
{
    struct caller caller;
    return access_authenticate(t, slice_of(token.text), &caller, &err);
}

static struct caller holder(struct token token)
{
    struct caller caller;
    assert_ok(access_authenticate(t, slice_of(token.text), &caller, &err));
    return caller;
}

static struct caller signed_in(struct principal p)
{
    return holder(issue((struct credential){.principal_id = p.id}));
}

static bool may(struct caller caller, const struct project *project, const char *permission)
{
    return access_allows(rules, t, &caller, project->number, permission);
}

static struct token job_of(struct caller creator, const char *service_account, const char *name)
{
    int64_t identity;
    struct token token;
    assert_ok(
        access_job_identity(rules, t, &creator, demo.number, service_account, &identity, &err));
    assert_ok(access_issue_for_job(t, identity, demo.number, name,
                                   timestamp_now() + 600 * SECOND_US, &token, &err));
    return token;
}

static void a_role_holds_in_its_project_alone_and_until_it_is_revoked(void **state)
{
    struct principal ana = user("ana", "editor");
    struct caller caller = signed_in(ana);
    require(may(caller, &demo, WRITE) && !may(caller, &demo, GRANT) && !may(caller, &lab, READ));
    assert_false(access_is_admin(t, &caller, demo.number));

    assert_ok(binding_add(t, &ana, &lab, "admin", &err));
    require(may(caller, &lab, GRANT) && !may(caller, &demo, GRANT));
    require(access_is_admin(t, &caller, lab.number) && !access_is_admin(t, &caller, demo.number));

    assert_ok(binding_remove(t, &ana, &demo, "editor", &err));
    assert_false(may(caller, &demo, READ));
    assert_fails(binding_remove(t, &ana, &demo, "editor", &err), ERR_NOT_FOUND, "does not hold");
}

static void a_service_account_stays_in_its_project(void **state)
{
    struct principal account = robot("admin");
    assert_string_equal(account.name, ROBOT);
    assert_fails(binding_add(t, &account, &lab, "viewer", &err), ERR_INVALID_ARGUMENT, "its own");
    assert_fails(principal_set_site_admin(t, &account, true, &err), ERR_INVALID_ARGUMENT, "cannot");
    assert_fails(principal_add_user(t, "x@lab" SERVICE_ACCOUNT_DOMAIN, false, &account, &err),
                 ERR_INVALID_ARGUMENT, "for a service account");
}

static void names_are_checked(void **state)
{
    struct principal p = user("ana.b+ml@example.com", "viewer");
    char long_name[130] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    const char *const bad[] = {"", "Ana", "a b", "a/b", "-a", "..", "a\n", "a:b", long_name};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_fails(principal_add_user(t, bad[i], false, &p, &err), ERR_INVALID_ARGUMENT, "name");
        assert_fails(principal_add_service_account(t, &demo, bad[i], &p, &err),
                     ERR_INVALID_ARGUMENT, "name");
    }
    assert_fails(principal_add_user(t, "ana.b+ml@example.com", true, &p, &err), ERR_ALREADY_EXISTS,
                 "ana.b");

    user("maria", "viewer");
    assert_fails(principal_need(t, "marla", false, demo.number, &p, &err), ERR_NOT_FOUND, "maria");
    assert_fails(principal_need(t, "marla", false, lab.number, &p, &err), ERR_NOT_FOUND, "marla");
    assert_null(strstr(err.message, "maria"));
}

static void the_last_site_admin_stays(void **state)
{
    struct principal first = user("first", NULL);
    assert_fails(principal_remove(t, &first, &err), ERR_FAILED_PRECONDITION, "last site admin");
    struct principal second = user("second", NULL);
    assert_ok(principal_set_site_admin(t, &first, false, &err));
    assert_fails(principal_set_site_admin(t, &second, false, &err), ERR_FAILED_PRECONDITION,
                 "last");
    assert_ok(principal_remove(t, &first, &err));
}

static void a_recalled_caller_is_as_they_stand_now(void **state)
{
    struct principal ana = user("ana", NULL);
    struct caller caller = signed_in(ana);
    user("other", NULL);
    assert_ok(principal_set_site_admin(t, &ana, false, &err));
    assert_ok(access_recall(t, caller.token_id, &caller, &err));
    assert_false(caller.is_site_admin);
    credential_revoke(t, caller.token_id);
    assert_fails(access_recall(t, caller.token_id, &caller, &err), ERR_UNAUTHENTICATED, "revoked");
}

static void a_token_ends_with_its_parent_and_no_later(void **state)
{
    int64_t ana = user("ana", "viewer").id, soon_us = timestamp_now() + 600 * SECOND_US;
    struct token other = issue((struct credential){.principal_id = ana});
    struct token chain[3] = {
        issue((struct credential){.principal_id = ana, .expire_time_us = soon_us})};
    for (int i = 1; i < 3; i++) {
        struct caller parent = holder(chain[i - 1]);
        chain[i] = issue((struct credential){
            .principal_id = ana, .parent = &parent, .expire_time_us = i == 1 ? 0 : 2 * soon_us});
        assert_int_equal(holder(chain[i]).expire_time_us, soon_us);
    }
    credential_revoke(t, holder(chain[0]).token_id);
    for (int i = 0; i < 3; i++)
        assert_fails(opens(chain[i]), ERR_UNAUTHENTICATED, "revoked");
    assert_ok(opens(other));
}

static void expired_tokens_are_refused_and_purged_and_live_ones_are_limited(void **state)
{
    struct credential lasting = {.principal_id = user("ana", "viewer").id}, expired = lasting;
    expired.expire_time_us = timestamp_now() - 1;
    struct token old = issue(expired);
    assert_fails(opens(old), ERR_UNAUTHENTICATED, "of ana expired at");
    json_t *listed = credentials_list(t, lasting.principal_id);
    assert_int_equal(json_array_size(listed), 0);
    json_decref(listed);

    for (int i = 0; i < 100; i++)
        issue(lasting);
    assert_fails(opens(old), ERR_UNAUTHENTICATED, "does not know");
    assert_fails(credential_add_token(t, &lasting, &old, &err), ERR_FAILED_PRECONDITION, "100");
}

static void a_job_is_confined_even_for_a_site_admin(void **state)
{
    struct caller root = signed_in(user("root", NULL));
    struct token token = job_of(root, NULL, "jobs/1"), other = job_of(root, "", "jobs/10");
    struct caller job = holder(token);
    assert_string_equal(job.job, "jobs/1");
    require(may(job, &demo, WRITE) && !may(job, &demo, GRANT) && !may(job, &lab, READ));
    require(!job.is_site_admin && !access_is_admin(t, &job, demo.number));

    access_revoke_for_job(t, "jobs/1");
    assert_false(opens(token));
    assert_ok(opens(other));
    assert_false(may(holder(job_of(signed_in(user("ana", "viewer")), NULL, "j")), &demo, WRITE));
}

static void acting_as_a_service_account_takes_the_permission_throughout(void **state)
{
    struct principal elsewhere, ana = user("ana", "editor");
    struct caller viewer = signed_in(user("vic", "viewer")), editor = signed_in(ana);
    int64_t identity;
    robot("admin");
    assert_ok(principal_add_service_account(t, &lab, "other", &elsewhere, &err));
    assert_fails(access_job_identity(rules, t, &viewer, demo.number, ROBOT, &identity, &err),
                 ERR_PERMISSION_DENIED, "iam.serviceAccounts.actAs");
    const char *const wrong[] = {elsewhere.name, "vic", "nobody"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(access_job_identity(rules, t, &editor, demo.number, wrong[i], &identity, &err),
                     ERR_INVALID_ARGUMENT, "no service account");
    assert_string_equal(holder(job_of(editor, "1-compute@developer.gserviceaccount.com", "j")).name,
                        "ana");

    struct caller job = holder(job_of(editor, ROBOT, "j"));
    assert_string_equal(job.name, ROBOT);
    require(may(job, &demo, WRITE) && !may(job, &demo, GRANT));
    assert_ok(binding_remove(t, &ana, &demo, "editor", &err));
    assert_false(may(job, &demo, READ));
}

static void removing_a_user_ends_their_tokens_and_their_jobs(void **state)
{
    struct principal ana = user("ana", "editor"), account = robot("editor");
    struct token tokens[4] = {issue((struct credential){.principal_id = ana.id})};
    struct caller caller = holder(tokens[0]);
    tokens[1] = job_of(caller, NULL, "own");
    tokens[2] = job_of(caller, ROBOT, "as the robot");
    tokens[3] = job_of(holder(tokens[2]), NULL, "started by that job");
    struct token robots_own = job_of(signed_in(account), NULL, "the robot's own");
    int64_t waiting;
    assert_ok(access_job_identity(rules, t, &caller, demo.number, ROBOT, &waiting, &err));

    assert_ok(principal_remove(t, &ana, &err));
    user("ana", "editor");
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        assert_false(opens(tokens[i]));
    assert_ok(opens(robots_own));
    assert_fails(access_issue_for_job(t, waiting, demo.number, "j", 1, tokens, &err),
                 ERR_PERMISSION_DENIED, "removed");
}

static struct token bootstrap(const char *path)
{
    struct token token;
    assert_ok(access_bootstrap(db, path, &err));
    struct buf text = disk_contents(path);
    snprintf(token.text, sizeof token.text, "%.*s", (int)text.size - 1, text.data);
    buf_fini(&text);
    return token;
}

static void the_homes_owner_always_gets_back_in(void **state)
{
    struct path path = scratch_path("admin.token");
    assert_ok(db = db_open(scratch_path("home.db").text, &err));
    struct token first = bootstrap(path.text);
    struct stat status;
    require(stat(path.text, &status) == 0 && (status.st_mode & 0777) == 0600);

    disk_limit(0);
    bool needs_no_room = access_bootstrap(db, path.text, &err);
    disk_unlimit();
    assert_ok(needs_no_room);
    assert_string_equal(bootstrap(path.text).text, first.text);

    unlink(path.text);
    struct token second = bootstrap(path.text);
    struct principal owner;
    t = db_begin_write(db);
    require(!opens(first) && holder(second).is_site_admin && principal_find(t, "admin", &owner));
    user("usurper", NULL);
    assert_ok(db_end(t, principal_set_site_admin(t, &owner, false, &err), &err));

    struct token third = bootstrap(path.text);
    t = db_begin_read(db);
    assert_ok(db_end(t, holder(third).is_site_admin, &err));
    db_close(db);
}

#define IN_TRANSACTION(test) cmocka_unit_test_setup_teardown(test, begin, end)

static bool may_tunnel(struct token token)
{
    struct caller caller;
    assert_ok(access_authenticate(t, slice_of(token.text), &caller, &err));
    return isolation_permits_tunnel(t, &caller, &err);
}

static void an_isolated_projects_jobs_open_no_tunnels(void **state)
{
    struct caller owner = {.is_site_admin = true, .principal_id = user("root", NULL).id};
    const struct project *projects[] = {&demo, &lab};
    struct token jobs[COUNT_OF(projects)];
    for (size_t i = 0; i < COUNT_OF(projects); i++) {
        int64_t identity, number = projects[i]->number;
        assert_ok(access_job_identity(rules, t, &owner, number, NULL, &identity, &err));
        assert_ok(access_issue_for_job(t, identity, number, projects[i]->id, 0, &jobs[i], &err));
    }
    assert_ok(may_tunnel(jobs[0]));
    isolation_set(t, demo.number, true);
    assert_fails(may_tunnel(jobs[0]), ERR_PERMISSION_DENIED, "isolated from the network");
    assert_ok(may_tunnel(jobs[1]));
    assert_ok(isolation_permits_tunnel(t, &owner, &err));
    isolation_set(t, demo.number, false);
    assert_ok(may_tunnel(jobs[0]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TRANSACTION(a_role_holds_in_its_project_alone_and_until_it_is_revoked),
        IN_TRANSACTION(a_service_account_stays_in_its_project),
        IN_TRANSACTION(names_are_checked),
        IN_TRANSACTION(the_last_site_admin_stays),
        IN_TRANSACTION(a_recalled_caller_is_as_they_stand_now),
        IN_TRANSACTION(a_token_ends_with_its_parent_and_no_later),
        IN_TRANSACTION(expired_tokens_are_refused_and_purged_and_live_ones_are_limited),
        IN_TRANSACTION(a_job_is_confined_even_for_a_site_admin),
        IN_TRANSACTION(acting_as_a_service_account_takes_the_permission_throughout),
        IN_TRANSACTION(removing_a_user_ends_their_tokens_and_their_jobs),
        IN_TRANSACTION(an_isolated_projects_jobs_open_no_tunnels),
        cmocka_unit_test(the_homes_owner_always_gets_back_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
