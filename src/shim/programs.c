/* The calls that start programs. The shim follows into each new one, even where the caller gives it
 * an environment of its own. A static program cannot be followed, so its arguments are changed. */
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "shim/gcs.h"
#include "shim/redirect.h"
#include "shim/static_program.h"

#define PRELOADS "LD_PRELOAD="

struct start {
    const char *program;
    char *const *argv, *const *env;
    bool searches, spawns;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int hand_over(const struct start *s)
{
    if (s->spawns && s->searches) {
        NEXT(posix_spawnp);
        return next(s->pid, s->program, s->actions, s->attributes, s->argv, s->env);
    }
    if (s->spawns) {
        NEXT(posix_spawn);
        return next(s->pid, s->program, s->actions, s->attributes, s->argv, s->env);
    }
    if (s->searches) {
        NEXT(execvpe);
        return next(s->program, s->argv, s->env);
    }
    NEXT(execve);
    return next(s->program, s->argv, s->env);
}

static size_t count_of(char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

static const char *value_in(char *const *env, const char *assigns)
{
    for (; env && *env; env++)
        if (strncmp(*env, assigns, strlen(assigns)) == 0)
            return *env + strlen(assigns);
    return NULL;
}

/* All on the stack, since the caller may be the child of a vfork. */
static int start_with_shim(struct start s)
{
    const char *library = redirect_library(), *preloads = value_in(s.env, PRELOADS);
    size_t count = count_of(s.env), kept = 0;
    char **env = __builtin_alloca((count + 3) * sizeof *env);
    if (!value_in(s.env, GCS_VARIABLE "="))
        env[kept++] = (char *)redirect_assignment();
    bool is_preloaded = preloads && strstr(preloads, library);
    if (!is_preloaded) {
        preloads = preloads ? preloads : "";
        char *wider = __builtin_alloca(sizeof PRELOADS + strlen(preloads) + 1 + strlen(library));
        stpcpy(stpcpy(stpcpy(stpcpy(wider, PRELOADS), preloads), *preloads ? ":" : ""), library);
        env[kept++] = wider;
    }
    for (size_t i = 0; i < count; i++)
        if (is_preloaded || strncmp(s.env[i], PRELOADS, strlen(PRELOADS)) != 0)
            env[kept++] = s.env[i];
    env[kept] = NULL;
    s.env = env;
    return hand_over(&s);
}

static int start(struct start s)
{
    if (!redirect_assignment())
        return hand_over(&s);
    s.program = REDIRECTED(s.program);
    const char *folder = strchr(redirect_assignment(), '=') + 1;
    size_t room = static_program_room(s.program, s.searches, s.argv, folder);
    if (room)
        s.argv = static_program_arguments(s.argv, folder, __builtin_alloca(room));
    return start_with_shim(s);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    return start((struct start){path, argv, envp});
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return start((struct start){path, argv, environ});
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return start((struct start){file, argv, envp, .searches = true});
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return start((struct start){file, argv, environ, .searches = true});
}

EXPORTED int posix_spawn(pid_t *pid, const char *path,
                         const posix_spawn_file_actions_t *file_actions,
                         const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    return start((struct start){path, argv, envp, .spawns = true, pid, file_actions, attrp});
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file,
                          const posix_spawn_file_actions_t *file_actions,
                          const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    return start((struct start){file, argv, envp, .searches = true, .spawns = true, pid,
                                file_actions, attrp});
}
