#include "platform/executor/handover.h"

#include "base/tree.h"
#include "platform/executor/launch.h"
#include "platform/executor/paths.h"
#include "platform/executor/remote/gangs.h"
#include "runner/protocol.h"

static bool refuse(const char *gang, const char *executor, struct err *err)
{
    const char *id = path_name(gang), *attempt = strrchr(id, '-');
    return err_set(err, ERR_FAILED_PRECONDITION,
                   "executor.kind has changed while %.*s is under way %s; change it back, and let "
                   "that end, or cancel or undeploy it",
                   attempt ? (int)(attempt - id) : (int)strlen(id), id, executor);
}

static bool serves(struct arena *arena, const char *stem)
{
    return file_exists(
        path_format("%s/" SOCKETS_FOLDER "/%s", path_parent(arena, stem), path_name(stem)).text);
}

bool handover_from_local(const char *gangs_folder, struct err *err)
{
    struct arena arena = {0};
    struct words stems = paths_in_subfolders(&arena, gangs_folder, PLAN_SUFFIX);
    bool ok = true;
    for (size_t i = 0; ok && i < stems.count; i++)
        ok = serves(&arena, stems.items[i]) ||
             refuse(path_parent(&arena, stems.items[i]), "on this machine", err);
    if (ok)
        launch_kill_all(&stems);
    for (size_t i = 0; ok && i < stems.count; i++)
        ok = tree_remove(path_parent(&arena, stems.items[i]), err);
    arena_fini(&arena);
    return ok;
}

bool handover_from_remote(const char *gangs_folder, struct err *err)
{
    struct arena arena = {0};
    struct words launched = paths_in_subfolders(&arena, gangs_folder, GANG_FILE);
    bool ok =
        !launched.count || refuse(path_parent(&arena, launched.items[0]), "on the cluster", err);
    arena_fini(&arena);
    return ok;
}
