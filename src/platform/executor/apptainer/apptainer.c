#include "platform/executor/apptainer/apptainer.h"

#include <unistd.h>

#include "platform/executor/paths.h"
#include "platform/executor/variables.h"
#include "runner/keeper.h"

static struct words shelf_command(struct arena *arena, const struct engine *engine,
                                  const struct container_wish *wish,
                                  const struct container_plan *plan)
{
    struct words command = {0};
    WORDS_ADD(arena, &command, wish->program, "apptainer-image", "--shelf", plan->image_folder,
              "--apptainer", engine->program);
    for (size_t i = 0; i < json_array_size(engine->arguments); i++)
        words_add(arena, &command,
                  word_format(arena, "--argument=%s",
                              json_string_value(json_array_get(engine->arguments, i))));
    return command;
}

/* localhost/team/train:2 is team/train_2.sif, as `apptainer pull` would have named it. */
static bool add_local_file(struct arena *arena, const struct engine *engine,
                           const struct reference *image, struct words *inspect, struct err *err)
{
    if (!engine->sif_folder || image->digest)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "for Apptainer, a local image such as %s needs a tag, and a file in "
                       "containers.sif_folder",
                       image->whole);
    WORDS_ADD(arena, inspect, "--local",
              word_format(arena, "%s%s_%s.sif", engine->sif_folder,
                          image->repository + strlen(image->registry),
                          image->whole + strlen(image->repository) + 1));
    return true;
}

/* The site's own binds would show every job its file systems, and /tmp would be 64 MiB. */
static bool plan_run(struct arena *arena, const struct engine *engine,
                     const struct container_wish *wish, struct container_plan *plan,
                     struct err *err)
{
    struct words *run = &plan->run, mounts = {0};
    words_add(arena, run, engine->program);
    words_add_strings(arena, run, engine->arguments);
    WORDS_ADD(arena, run, "--silent", "exec", "--containall", "--no-init", "--no-eval", "--no-home",
              "--no-mount", "hostfs,bind-paths,cwd,tmp", "--pwd", "/");
    if (geteuid() == 0)
        words_add(arena, run, "--no-privs");
    if (wish->has_own_network)
        WORDS_ADD(arena, run, "--net", "--network", "none");
    if (wish->gpus.count)
        words_add(arena, run, "--nv");
    const char *temporary = word_format(arena, "%s/tmp", wish->scratch);
    WORDS_ADD(arena, &mounts, MOUNT_WRITE, wish->scratch, "/job", MOUNT_WRITE, temporary, "/tmp",
              MOUNT_WRITE, temporary, "/var/tmp", MOUNT_READ, wish->runner, CONTAINER_RUNNER,
              MOUNT_READ, word_format(arena, "%s/" KEEPER_DOOR, plan->folder), CONTAINER_DOOR);
    if (access("/etc/hosts", R_OK) == 0)
        WORDS_ADD(arena, &mounts, MOUNT_READ, "/etc/hosts", "/etc/hosts");
    words_add_each(arena, &mounts, wish->mounts.items);
    bool ok = engine_add_mounts(arena, engine, &mounts, run, err);
    words_add_strings(arena, run, engine->run_arguments);
    return ok;
}

bool apptainer_plan(struct arena *arena, const struct engine *engine,
                    const struct container_wish *wish, struct container_plan *plan, struct err *err)
{
    /* A private installation has mksquashfs and its kin beside it. */
    variables_set(arena, &plan->env, "PATH",
                  word_format(arena, "%s:%s", path_parent(arena, engine->program),
                              variables_get(&plan->env, "PATH")));
    plan->transport = "";
    plan->image_folder = word_format(arena, "%s/apptainer", wish->images);
    words_add(arena, &plan->defaults, "HOME=/job/home");
    plan->inspect = shelf_command(arena, engine, wish, plan);
    if (engine_is_local(engine, &wish->image))
        return add_local_file(arena, engine, &wish->image, &plan->inspect, err) &&
               plan_run(arena, engine, wish, plan, err);
    plan->pull = shelf_command(arena, engine, wish, plan);
    WORDS_ADD(arena, &plan->pull, "--pull", "--login",
              word_format(arena, "%s/" KEEPER_LOGIN_FILE, plan->folder));
    if (engine_is_insecure(engine, &wish->image))
        words_add(arena, &plan->pull, "--insecure");
    return plan_run(arena, engine, wish, plan, err);
}
