/* `trainyard users audit`. */
#include "cli/grid.h"
#include "cli/users.h"

#define MAX_ENTRIES 100000

static json_t *ask_page(struct users_verb *v, size_t size, const char *token, struct err *err)
{
    const struct users_options *o = &v->options;
    struct remote *r = &v->remote;
    struct path scope = path_format("projects/%s/", users_escaped_project(v));
    return remote_ask(r, "GET", NULL, err, OWN_API "%saudit?pageSize=%zu&pageToken=%s%s%s%s",
                      o->site ? "" : scope.text, size, remote_escape(r, token),
                      o->refused ? "&outcome=refused" : "", o->caller ? "&caller=" : "",
                      o->caller ? remote_escape(r, o->caller) : "");
}

static json_t *ask_audit(struct users_verb *v, struct err *err)
{
    json_t *entries = json_array(), *page = NULL;
    do {
        json_t *next = ask_page(v, v->options.limit - json_array_size(entries),
                                json_get_string(page, "nextPageToken"), err);
        json_decref(page);
        page = next;
        json_array_extend(entries, json_object_get(page, "entries"));
    } while (*json_get_string(page, "nextPageToken") &&
             json_array_size(entries) < v->options.limit);
    json_t *answer = page ? json_pack("{sO}", "entries", entries) : NULL;
    json_decref(entries);
    json_decref(page);
    return answer;
}

static void show_audit(const struct users_verb *v, const json_t *answer)
{
    static const char *const texts[] = {"caller", "peer", "permission", "resource", "reason"};
    struct grid grid = GRID("lllllll");
    grid_add_all(&grid, (const char *const[]){"TIME", "OUTCOME", "CALLER", "PEER", "PERMISSION",
                                              "RESOURCE", "REASON"});
    const json_t *entries = json_object_get(answer, "entries");
    for (size_t i = json_array_size(entries); i-- > 0;) {
        const json_t *entry = json_array_get(entries, i);
        unsigned long long count = json_get_count(entry, "count");
        grid_add(&grid, "%s", users_time(entry, "time", "").text);
        if (count > 1)
            grid_add(&grid, "%s %llu times", json_get_string(entry, "outcome"), count);
        else
            grid_add(&grid, "%s", json_get_string(entry, "outcome"));
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            const char *text = json_get_string(entry, texts[j]);
            grid_add(&grid, "%s", *text ? text : "-");
        }
    }
    grid_print(&grid, stdout);
}

static enum exit_status run(int argc, char **argv)
{
    return users_run(&users_audit, argc, argv, ask_audit, show_audit);
}

static const struct flag flags[] = {
    {"site", NULL, "Every project, and what belongs to none. For site admins.", FLAG_SWITCH,
     USERS_OPTION(site)},
    {"refused", NULL, "Only refusals.", FLAG_SWITCH, USERS_OPTION(refused)},
    {"caller", "NAME", "Only what this user or service account did.", FLAG_TEXT,
     USERS_OPTION(caller)},
    {"limit", "N", "The newest N entries; 50 by default.", FLAG_SIZE, USERS_OPTION(limit), 1,
     MAX_ENTRIES},
    {0},
};

const struct command users_audit = {
    .name = "users audit",
    .synopsis = "[--site] [--refused] [FLAGS]",
    .summary = "Read the audit log",
    .description =
        "Prints the project's latest changes and refusals, the newest last. Failed sign-ins\n"
        "belong to no project, so they need --site.\n",
    .examples = "  trainyard users audit --caller ana\n"
                "  trainyard users audit --site --refused --json\n",
    .groups = USERS_GROUPS(flags),
    .run = run,
};
