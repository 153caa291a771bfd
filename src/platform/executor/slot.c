#include "platform/executor/slot.h"

#include <dirent.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/entropy.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/tree.h"
#include "platform/executor/launch.h"
#include "platform/executor/paths.h"
#include "platform/executor/records.h"
#include "platform/executor/variables.h"
#include "runner/protocol.h"
#include "runner/warm_start.h"

#define SLOT_NAME "standby"
/* The sandbox shows this folder as that of all gangs. It is empty until a replica comes. */
#define GANGS_SUFFIX ".gangs"
#define LOG_TAIL_BYTES (8 * KIB)

static void add_mount(struct slot *slot, const char *kind, const char *source, const char *target)
{
    WORDS_ADD(&slot->arena, &slot->facts.plan.job.mounts, kind, source, target);
}

static void show_own_files(const struct slot_site *site, struct slot *slot)
{
    struct arena *arena = &slot->arena;
    const char *helpers = path_parent(arena, site->host->runner);
    add_mount(slot, MOUNT_READ, word_format(arena, "%s/standby.py", helpers), STANDBY_SCRIPT);
    add_mount(slot, MOUNT_READ, word_format(arena, "%s/libtrainyard-witness.so", helpers),
              STANDBY_WITNESS);
    add_mount(slot, MOUNT_READ_AS_OWNER, word_format(arena, "%s" GANGS_SUFFIX, slot->stem),
              site->gangs_folder);
}

/* The plan is read back from its own text, so that it borrows nothing of the wish. */
static bool keep_plan(struct slot *slot, const struct run_plan *plan, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(RUN_PLAN_MAX_BYTES);
    run_plan_format(plan, &text);
    bool ok = run_plan_parse(&slot->arena, buf_slice(&text), &slot->facts.plan, err);
    buf_fini(&text);
    return ok;
}

static bool plan_slot(const struct slot_site *site, struct slot *slot, const struct warm_plan *wish,
                      const struct replica_places *places, struct err *err)
{
    json_t *command = json_pack("[ss]", "python", STANDBY_SCRIPT);
    struct replica_plan replica = *wish->gang.replicas;
    replica.command = command;
    replica.args = wish->modules;
    struct run_plan plan;
    bool ok = plan_replica(&slot->arena, site->host, &replica, places, &plan, err) &&
              keep_plan(slot, &plan, err);
    json_decref(command);
    for (size_t i = 0; ok && i < json_array_size(wish->modules); i++)
        words_add(&slot->arena, &slot->facts.modules,
                  arena_copy(&slot->arena, json_slice(json_array_get(wish->modules, i))).data);
    return ok;
}

static uint64_t stamp_of(const char *folder)
{
    struct stat s;
    return folder && stat(folder, &s) == 0
               ? s.st_ino + (uint64_t)s.st_mtim.tv_sec * 1000000000 + (uint64_t)s.st_mtim.tv_nsec
               : 0;
}

static uint64_t software_of(const struct run_plan *plan)
{
    uint64_t sum = stamp_of(plan->environment);
    for (size_t i = 0; i < plan->sites.count; i++)
        sum += stamp_of(plan->sites.items[i]);
    return sum;
}

bool slot_is_stale(const struct slot *slot)
{
    return slot->software != software_of(&slot->facts.plan);
}

struct slot *slot_new(const struct slot_site *site, const struct warm_plan *wish,
                      struct replica_places places, bool only_builds, struct err *err)
{
    struct slot *slot = NEW(struct slot);
    *slot = (struct slot){.facts.gangs_folder = site->gangs_folder, .door = -1};
    places.stem = slot->stem =
        word_format(&slot->arena, "%s/%.16s/" SLOT_NAME, site->folder, entropy_text().text);
    places.shared = places.stem; /* which does not exist, and so is not shown */
    if (!plan_slot(site, slot, wish, &places, err)) {
        slot_free(site, slot);
        return NULL;
    }
    slot->facts.plan.standby = (struct standby_plan){.is_one = true, .only_builds = only_builds};
    slot->software = software_of(&slot->facts.plan);
    show_own_files(site, slot);
    return slot;
}

static bool make_folder(const char *path, struct err *err)
{
    return mkdir(path, 0700) == 0 || errno == EEXIST ||
           err_system(err, "cannot make the folder %s", path);
}

bool slot_launch(const struct slot_site *site, struct slot *slot, struct err *err)
{
    return make_folder(site->folder, err) &&
           make_folder(path_parent(&slot->arena, slot->stem), err) &&
           make_folder(path_format("%s" GANGS_SUFFIX, slot->stem).text, err) &&
           launch_standby(slot->stem, &slot->facts.plan, &slot->door, err) &&
           (epoll_ctl(site->epoll, EPOLL_CTL_ADD, slot->door, &(struct epoll_event){EPOLLIN}) ==
                0 ||
            err_system(err, "cannot watch the standby"));
}

void slot_free(const struct slot_site *site, struct slot *slot)
{
    if (slot->door >= 0) {
        epoll_ctl(site->epoll, EPOLL_CTL_DEL, slot->door, NULL);
        close(slot->door);
    }
    arena_fini(&slot->arena);
    free(slot);
}

static void keep_error(void *last, enum log_stream stream, int64_t time_us, struct slice line)
{
    if (stream == STREAM_ERROR && line.size)
        *(struct path *)last = path_format("%.*s", (int)line.size, line.data);
}

/* Nobody can read a standby's log, so its last error is quoted. */
static void explain(const struct slot *slot, const struct replica_status *status,
                    struct err *failure)
{
    struct slice detail = slice_of(*status->detail ? status->detail : "its runner ended");
    bool is_in_log = slice_take_suffix(&detail, SLICE("; the log says why"));
    err_format(failure, ERR_ABORTED, "%.*s", (int)detail.size, detail.data);
    struct path log = path_format("%s" LOG_SUFFIX, slot->stem), last = {""};
    struct stat file;
    if (!is_in_log || stat(log.text, &file) != 0)
        return;
    uint64_t offset = (uint64_t)file.st_size - MIN((uint64_t)file.st_size, LOG_TAIL_BYTES);
    records_read_log(log.text, &offset, LOG_TAIL_BYTES, keep_error, &last);
    if (*last.text)
        err_append(failure, ": %s", last.text);
}

enum slot_news slot_listen(struct slot *slot, struct err *failure)
{
    char packet[REPORT_MAX_BYTES];
    ssize_t got = recv(slot->door, packet, sizeof packet, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return SLOT_QUIET;
    if (got > 0) {
        for (struct slice names = arena_copy(&slot->arena, (struct slice){packet, (size_t)got});
             names.size;)
            words_add(&slot->arena, &slot->facts.variables_read,
                      slice_take_until(&names, '\0').data);
        slot->is_waiting = true;
        return SLOT_WAITS;
    }
    struct replica_status status;
    if (!claim_read(path_format("%s" CLAIM_SUFFIX, slot->stem).text, &status, failure))
        return SLOT_FAILED;
    if (slot->facts.plan.standby.only_builds && status.phase == REPLICA_ENDED &&
        status.end == END_EXITED)
        return SLOT_BUILT;
    explain(slot, &status, failure);
    return SLOT_FAILED;
}

static bool link_tree(const char *from, const char *to, struct err *err)
{
    if (!file_is_folder(from))
        return link(from, to) == 0 || err_system(err, "cannot link to %s", from);
    DIR *folder = opendir(from);
    if (!folder)
        return err_system(err, "cannot read %s", from);
    bool ok = make_folder(to, err);
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ok = link_tree(path_join(from, entry->d_name).text, path_join(to, entry->d_name).text,
                           err);
    closedir(folder);
    return ok;
}

/* A mount follows its folder, so the sandbox sees no change. */
static bool move_folder(const struct slot *slot, const char *stem, const char *suffix,
                        struct err *err)
{
    struct path from = path_format("%s%s", slot->stem, suffix),
                to = path_format("%s%s", stem, suffix);
    return tree_remove(to.text, err) &&
           (rename(from.text, to.text) == 0 || err_system(err, "cannot move %s", from.text));
}

static bool show_credentials(struct slot *slot, const struct replica_places *places,
                             struct err *err)
{
    const char *shown = word_format(&slot->arena, "%s" GANGS_SUFFIX "%s", places->stem,
                                    places->shared + strlen(slot->facts.gangs_folder));
    return move_folder(slot, places->stem, GANGS_SUFFIX, err) &&
           make_folder(path_parent(&slot->arena, shown), err) &&
           link_tree(places->shared, shown, err);
}

bool slot_hand_over(struct slot *slot, const struct replica_places *places,
                    const struct run_plan *replica, struct err *err)
{
    struct run_plan plan = *replica;
    plan.cgroup = slot->facts.plan.cgroup;
    return move_folder(slot, places->stem, SCRATCH_SUFFIX, err) &&
           show_credentials(slot, places, err) &&
           launch_through_door(places->stem, &plan, slot->door, err);
}

static bool sweep_one(const char *folder)
{
    struct replica_status status;
    struct err err;
    if (!claim_read(path_join(folder, SLOT_NAME CLAIM_SUFFIX).text, &status, &err) ||
        status.phase == REPLICA_PREPARING)
        return false;
    launch_clean_up(path_join(folder, SLOT_NAME PLAN_SUFFIX).text, true);
    if (!tree_remove(folder, &err))
        log_warning("%s", err.message);
    return true;
}

size_t slots_sweep(const struct slot_site *site)
{
    size_t left = 0;
    DIR *folder = opendir(site->folder);
    if (!folder)
        return 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        left += entry->d_name[0] != '.' && !sweep_one(path_join(site->folder, entry->d_name).text);
    closedir(folder);
    if (!left)
        rmdir(site->folder);
    return left;
}
