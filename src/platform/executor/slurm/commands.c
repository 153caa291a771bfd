#include "platform/executor/slurm/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/executor/host.h"
#include "platform/executor/paths.h"
#include "platform/executor/slurm/unix_user.h"
#include "platform/executor/variables.h"

#define COMPLAINTS_MAX_BYTES MIB

/* Not SLURM_*, SQUEUE_* or SBATCH_*, which stand for options. */
static const char *const for_all[] = {"SLURM_CONF=*", "SLURM_CONF_SERVER=*", "LD_LIBRARY_PATH=*",
                                      "KRB5CCNAME=*"};
/* For pip and Apptainer on the node. Unlike sbatch, srun leaves no copy with slurmctld. */
static const char *const for_srun[] = {"PIP_*",         "SSL_CERT_*",    "http_proxy=*",
                                       "https_proxy=*", "no_proxy=*",    "HTTP_PROXY=*",
                                       "NO_PROXY=*",    "HTTPS_PROXY=*", "MODULEPATH=*"};

static void inherit(struct arena *arena, struct words *env, const char *const *patterns,
                    size_t count)
{
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < count; i++)
            if (fnmatch(patterns[i], *variable, 0) == 0)
                words_add(arena, env, *variable);
}

static bool add_program(struct arena *arena, const char *search_path, const char *name,
                        struct words *argv, struct err *err)
{
    const char *program = path_search(arena, search_path, name);
    if (program)
        words_add(arena, argv, program);
    return program ||
           err_set(err, ERR_FAILED_PRECONDITION, "there is no %s in %s", name, search_path);
}

static bool add_change_of_user(struct arena *arena, const struct unix_user *user,
                               struct words *argv, struct err *err)
{
    if (user->uid == geteuid())
        return true;
    bool is_root = geteuid() == 0;
    if (!add_program(arena, SYSTEM_PATH, is_root ? "setpriv" : "sudo", argv, err))
        return err_wrap(err, "cannot become the Unix user %s", user->name);
    if (is_root)
        WORDS_ADD(arena, argv, word_format(arena, "--reuid=%u", user->uid),
                  word_format(arena, "--regid=%u", user->gid), "--init-groups", "--");
    else
        WORDS_ADD(arena, argv, "--non-interactive", word_format(arena, "--user=#%u", user->uid),
                  "--");
    return true;
}

bool command_begin(struct arena *arena, const struct slurm_config *config, const char *name,
                   const char *unix_user, struct slurm_command *command, struct err *err)
{
    *command = (struct slurm_command){name, .seconds = COMMAND_SECONDS};
    const char *search_path = getenv("PATH");
    search_path = search_path ? search_path : SYSTEM_PATH;
    struct unix_user user;
    if (!(unix_user ? unix_user_named(arena, unix_user, &user, err)
                    : unix_user_own(arena, &user, err)) ||
        !add_change_of_user(arena, &user, &command->argv, err))
        return false;
    variables_set(arena, &command->env, "PATH", search_path);
    variables_set(arena, &command->env, "HOME", user.home);
    variables_set(arena, &command->env, "USER", user.name);
    inherit(arena, &command->env, for_all, COUNT_OF(for_all));
    if (strcmp(name, "srun") == 0)
        inherit(arena, &command->env, for_srun, COUNT_OF(for_srun));
    if (add_program(arena, config->commands ? config->commands : search_path, name, &command->argv,
                    err))
        return true;
    err_append(err, "; install Slurm's commands, or name their folder in executor.slurm.commands");
    return false;
}

int command_input(const char *text, struct err *err)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, text, strlen(text), 0) == (ssize_t)strlen(text))
        return fd;
    err_format_errno(err, "cannot make room for a command's input");
    if (fd >= 0)
        close(fd);
    return -1;
}

void command_explain(const struct story *story, struct err *err)
{
    struct slice words = story->words;
    if (story->trouble == TROUBLE_UNREACHABLE)
        err_format(err, ERR_UNAVAILABLE, "Slurm cannot be reached");
    else if (story->trouble == TROUBLE_FULL)
        err_format(err, ERR_RESOURCE_EXHAUSTED, "Slurm takes no more for now");
    else if (story->trouble == TROUBLE_LAUNCH)
        err_format(err, ERR_FAILED_PRECONDITION, "Slurm could not start it on its node");
    else
        err_format(err, ERR_FAILED_PRECONDITION, "Slurm refuses it");
    if (words.size)
        err_append(err, ": %.*s", (int)MIN(words.size, 300), words.data);
}

static bool spawn(const struct slurm_command *command, const int streams[3], pid_t *pid,
                  struct err *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawn(pid, command->argv.items[0], &actions, &attributes,
                        (char *const *)command->argv.items, (char *const *)command->env.items);
    bool ok = !errno || err_system(err, "cannot run %s", command->argv.items[0]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return ok;
}

/* Says whether both pipes were read to their ends in time. A buffer may be NULL. */
static bool drain(struct pollfd pipes[2], struct buf *const buffers[2], double seconds)
{
    for (double deadline = clock_seconds() + seconds; pipes[0].fd >= 0 || pipes[1].fd >= 0;) {
        if (clock_seconds() > deadline)
            return false;
        if (poll(pipes, 2, 200) <= 0)
            continue;
        for (size_t i = 0; i < 2; i++) {
            char bytes[16 * KIB];
            ssize_t got = pipes[i].revents ? read(pipes[i].fd, bytes, sizeof bytes) : -1;
            if (got > 0 && buffers[i])
                buf_add(buffers[i], (struct slice){bytes, (size_t)got});
            if (got == 0)
                pipes[i].fd = -1;
        }
    }
    return true;
}

static bool await(const struct slurm_command *command, pid_t pid, struct pollfd pipes[2],
                  struct buf *output, struct err *err)
{
    struct buf complaints = BUF_WITH_LIMIT(COMPLAINTS_MAX_BYTES);
    bool has_ended = drain(pipes, (struct buf *[]){output, &complaints}, command->seconds);
    if (!has_ended)
        kill(pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    struct story story = reply_story(buf_slice(&complaints));
    if (!has_ended)
        err_format(err, ERR_UNAVAILABLE, "Slurm cannot be reached: %s timed out after %.0f s",
                   command->name, command->seconds);
    else if (status && story.last_words.size)
        err_format(err, ERR_FAILED_PRECONDITION, "%.*s", (int)story.last_words.size,
                   story.last_words.data);
    else if (status)
        command_explain(&story, err);
    buf_fini(&complaints);
    return has_ended && status == 0 && (!output || buf_check(output, "Slurm's answer", err));
}

bool command_run(const struct slurm_command *command, struct buf *output, struct err *err)
{
    int input = command_input(command->input ? command->input : "", err);
    int out[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t pid;
    bool ok = input >= 0 &&
              ((pipe2(out, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0) ||
               err_system(err, "cannot make a pipe")) &&
              spawn(command, (int[]){input, out[1], errors[1]}, &pid, err);
    const int theirs[] = {input, out[1], errors[1]};
    for (size_t i = 0; i < COUNT_OF(theirs); i++)
        if (theirs[i] >= 0)
            close(theirs[i]);
    ok = ok &&
         await(command, pid, (struct pollfd[]){{out[0], POLLIN}, {errors[0], POLLIN}}, output, err);
    if (out[0] >= 0)
        close(out[0]);
    if (errors[0] >= 0)
        close(errors[0]);
    return ok;
}
