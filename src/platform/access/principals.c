#include "platform/access/principals.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/timestamp.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define MAX_USER_NAME 128
#define MAX_ACCOUNT_ID 63

#define SELECT_PRINCIPALS "SELECT id, name, project, is_site_admin FROM principals "

static bool next_principal(struct cursor *c, struct principal *principal)
{
    if (!cursor_next(c))
        return false;
    *principal = (struct principal){.id = cursor_int(c, 0),
                                    .project_number = cursor_int(c, 2),
                                    .is_site_admin = cursor_int(c, 3)};
    snprintf(principal->name, sizeof principal->name, "%s", cursor_text(c, 1));
    return true;
}

bool principal_find(struct txn *t, const char *name, struct principal *principal)
{
    struct cursor c = sql_query(t, SELECT_PRINCIPALS "WHERE name = ?", sql_text(name));
    return next_principal(&c, principal);
}

bool principal_find_by_id(struct txn *t, int64_t id, struct principal *principal)
{
    struct cursor c = sql_query(t, SELECT_PRINCIPALS "WHERE id = ?", sql_int(id));
    return next_principal(&c, principal);
}

bool principal_need(struct txn *t, const char *name, bool for_site_admin, int64_t project_number,
                    struct principal *principal, struct err *err)
{
    if (principal_find(t, name, principal))
        return true;
    struct nearest nearest = {.word = slice_of(name)};
    struct arena names = {0};
    struct cursor c = sql_query(t,
                                "SELECT name FROM principals WHERE ?1 OR project = ?2 OR "
                                "id IN (SELECT principal FROM bindings WHERE project = ?2)",
                                sql_int(for_site_admin), sql_int(project_number));
    while (cursor_next(&c))
        nearest_offer(&nearest, arena_copy(&names, cursor_bytes(&c, 0)));
    bool is_account = slice_ends_with(nearest.word, SLICE(SERVICE_ACCOUNT_DOMAIN));
    err_format(err, ERR_NOT_FOUND, "there is no %s \"%s\"", is_account ? "service account" : "user",
               text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    arena_fini(&names);
    return false;
}

static bool insert(struct txn *t, struct principal *p, struct err *err)
{
    struct principal other;
    if (principal_find(t, p->name, &other))
        return err_set(err, ERR_ALREADY_EXISTS, "%s already exists", p->name);
    sql_run(t, "INSERT INTO principals VALUES (NULL, ?, nullif(?, 0), ?, ?)", sql_text(p->name),
            sql_int(p->project_number), sql_int(p->is_site_admin), sql_int(timestamp_now()));
    p->id = sql_last_id(t);
    return true;
}

static bool is_name(const char *name, const char *allowed, size_t most)
{
    size_t length = strspn(name, allowed);
    return strspn(name, LOWER_AND_DIGITS) > 0 && length <= most && name[length] == '\0';
}

bool principal_add_user(struct txn *t, const char *name, bool is_site_admin, struct principal *user,
                        struct err *err)
{
    if (!is_name(name, LOWER_AND_DIGITS "._-+@", MAX_USER_NAME))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"%s\" cannot name a user: use up to %d lower-case letters, digits and "
                       "._-+@, starting with a letter or a digit",
                       text_shown(slice_of(name)).text, MAX_USER_NAME);
    if (slice_ends_with(slice_of(name), SLICE(".gserviceaccount.com")))
        return err_set(err, ERR_INVALID_ARGUMENT, "a name like %s is for a service account", name);
    *user = (struct principal){.is_site_admin = is_site_admin};
    snprintf(user->name, sizeof user->name, "%s", name);
    return insert(t, user, err);
}

bool principal_add_service_account(struct txn *t, const struct project *project, const char *id,
                                   struct principal *account, struct err *err)
{
    if (!is_name(id, LOWER_AND_DIGITS "-", MAX_ACCOUNT_ID))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"%s\" cannot name a service account: use up to %d lower-case letters, "
                       "digits and dashes, starting with a letter or a digit",
                       text_shown(slice_of(id)).text, MAX_ACCOUNT_ID);
    *account = (struct principal){.project_number = project->number};
    snprintf(account->name, sizeof account->name, "%s@%s" SERVICE_ACCOUNT_DOMAIN, id, project->id);
    return insert(t, account, err);
}

static bool check_another_admin(struct txn *t, const struct principal *leaver, struct err *err)
{
    struct cursor others = sql_query(t, "SELECT 1 FROM principals WHERE is_site_admin AND id != ?",
                                     sql_int(leaver->id));
    return !leaver->is_site_admin || cursor_next(&others) ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "%s is the last site admin; make another user one first", leaver->name);
}

bool principal_set_site_admin(struct txn *t, struct principal *user, bool is_site_admin,
                              struct err *err)
{
    if (user->project_number)
        return err_set(err, ERR_INVALID_ARGUMENT, "a service account cannot be a site admin");
    if (!is_site_admin && !check_another_admin(t, user, err))
        return false;
    sql_run(t, "UPDATE principals SET is_site_admin = ? WHERE id = ?", sql_int(is_site_admin),
            sql_int(user->id));
    user->is_site_admin = is_site_admin;
    return true;
}

bool principal_remove(struct txn *t, const struct principal *principal, struct err *err)
{
    if (!check_another_admin(t, principal, err))
        return false;
    sql_run(t, "DELETE FROM principals WHERE id = ?", sql_int(principal->id));
    return true;
}

bool binding_add(struct txn *t, const struct principal *member, const struct project *project,
                 const char *role, struct err *err)
{
    if (member->project_number && member->project_number != project->number)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "%s can hold roles only in its own project; add a service account to %s",
                       member->name, project->id);
    sql_run(t, "INSERT OR IGNORE INTO bindings VALUES (?, ?, ?)", sql_int(member->id),
            sql_int(project->number), sql_text(role));
    return true;
}

bool binding_remove(struct txn *t, const struct principal *member, const struct project *project,
                    const char *role, struct err *err)
{
    return sql_run(t, "DELETE FROM bindings WHERE principal = ? AND project = ? AND role = ?",
                   sql_int(member->id), sql_int(project->number), sql_text(role)) > 0 ||
           err_set(err, ERR_NOT_FOUND, "%s does not hold the role \"%s\" in project %s",
                   member->name, text_shown(slice_of(role)).text, project->id);
}

json_t *principal_describe(struct txn *t, const struct principal *principal)
{
    json_t *roles = json_array();
    struct cursor c = sql_query(t,
                                "SELECT id, role FROM bindings JOIN projects ON number = project "
                                "WHERE principal = ? ORDER BY id, role",
                                sql_int(principal->id));
    while (cursor_next(&c))
        json_array_append_new(
            roles, json_pack("{ss ss}", "project", cursor_text(&c, 0), "role", cursor_text(&c, 1)));
    return json_pack("{ss sb so}", "name", principal->name, "siteAdmin", principal->is_site_admin,
                     "roles", roles);
}

json_t *principals_list(struct txn *t, int64_t project_number)
{
    json_t *all = json_array();
    struct cursor c = sql_query(t, SELECT_PRINCIPALS "WHERE project IS nullif(?, 0) ORDER BY name",
                                sql_int(project_number));
    for (struct principal p; next_principal(&c, &p);)
        json_array_append_new(all, principal_describe(t, &p));
    return all;
}

json_t *bindings_list(struct txn *t, int64_t project_number)
{
    json_t *all = json_array();
    struct cursor c = sql_query(t,
                                "SELECT name, role FROM bindings JOIN principals ON id = principal "
                                "WHERE bindings.project = ? ORDER BY name, role",
                                sql_int(project_number));
    while (cursor_next(&c))
        json_array_append_new(
            all, json_pack("{ss ss}", "member", cursor_text(&c, 0), "role", cursor_text(&c, 1)));
    return all;
}
