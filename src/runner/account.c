#include "runner/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

static bool is_number(const char *text, unsigned *number)
{
    size_t size = strspn(text, "0123456789");
    unsigned long long value = strtoull(text, NULL, 10);
    if (!size || text[size] || value > INT32_MAX)
        return false;
    *number = (unsigned)value;
    return true;
}

/* Gives the user's name, or NULL if the file does not have one. */
static const char *read_user(struct arena *arena, const char *etc, const char *user,
                             struct account *a)
{
    bool by_number = is_number(user, &a->uid);
    const char *name = NULL;
    FILE *file = fopen(path_join(etc, "passwd").text, "re");
    if (!file)
        return NULL;
    for (const struct passwd *entry; !name && (entry = fgetpwent(file));) {
        if (by_number ? entry->pw_uid != a->uid : strcmp(entry->pw_name, user) != 0)
            continue;
        name = word_format(arena, "%s", entry->pw_name);
        a->uid = entry->pw_uid;
        a->gid = entry->pw_gid;
        if (entry->pw_dir && *entry->pw_dir)
            a->home = word_format(arena, "%s", entry->pw_dir);
    }
    fclose(file);
    return name;
}

/* Looks for `group` if it is not "", and says whether it is there. Else gathers those of `member`.
 */
static bool read_groups(const char *etc, const char *group, const char *member, struct account *a)
{
    bool is_found = false;
    FILE *file = fopen(path_join(etc, "group").text, "re");
    if (!file)
        return false;
    for (const struct group *entry; !is_found && (entry = fgetgrent(file));) {
        is_found = *group && strcmp(entry->gr_name, group) == 0;
        if (is_found)
            a->gid = entry->gr_gid;
        for (char **name = entry->gr_mem; !*group && member && name && *name; name++)
            if (strcmp(*name, member) == 0 && a->group_count < ACCOUNT_MAX_GROUPS)
                a->groups[a->group_count++] = entry->gr_gid;
    }
    fclose(file);
    return is_found;
}

bool account_find(struct arena *arena, const char *etc, const char *user, struct account *account,
                  struct err *err)
{
    struct slice group = slice_of(user);
    user = arena_copy(arena, slice_take_until(&group, ':')).data;
    if (!*user || strcmp(user, "root") == 0)
        user = "0";
    *account = (struct account){.home = "/"};
    const char *name = read_user(arena, etc, user, account);
    if (!name && !is_number(user, &account->uid))
        return err_set(err, ERR_NOT_FOUND, "the image's USER, %s, is not in its /etc/passwd", user);
    return is_number(group.data, &account->gid) || read_groups(etc, group.data, name, account) ||
           !group.size ||
           err_set(err, ERR_NOT_FOUND, "the image's group, %s, is not in its /etc/group",
                   group.data);
}
