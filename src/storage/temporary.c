#include "storage/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/tree.h"

struct path temporary_template(void)
{
    const char *parent = getenv("TMPDIR");
    return path_join(parent && *parent ? parent : "/tmp", "trainyard-XXXXXX");
}

/* It keeps no other descriptor, lest a reader of our output or a lock wait on it. */
_Noreturn static void sweep(const char *folder, int lifeline_fd)
{
    setsid();
    signal(SIGTERM, SIG_IGN);
    dup2(lifeline_fd, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    char nothing;
    struct err ignored;
    _exit(TEMP_FAILURE_RETRY(read(STDIN_FILENO, &nothing, 1)) == 0 && tree_remove(folder, &ignored)
              ? EXIT_SUCCESS
              : EXIT_FAILURE);
}

static bool start_sweeper(struct temporary *t, const char *folder, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_system(err, "cannot make a pipe");
    t->sweeper = fork();
    if (t->sweeper == 0)
        sweep(folder, ends[0]);
    bool ok = t->sweeper > 0 || err_system(err, "cannot start a process");
    close(ends[0]);
    t->lifeline_fd = ends[1];
    if (!ok)
        close(ends[1]);
    return ok;
}

bool temporary_make(struct temporary *t, struct err *err)
{
    if (*t->folder.text)
        return true;
    struct path folder = temporary_template();
    if (!mkdtemp(folder.text))
        return err_system(err, "cannot make a temporary folder like %s", temporary_template().text);
    if (!start_sweeper(t, folder.text, err)) {
        rmdir(folder.text);
        return false;
    }
    t->folder = folder;
    return true;
}

void temporary_remove(struct temporary *t)
{
    if (!*t->folder.text)
        return;
    struct err err;
    if (!tree_remove(t->folder.text, &err))
        log_warning("%s", err.message);
    close(t->lifeline_fd);
    TEMP_FAILURE_RETRY(waitpid(t->sweeper, NULL, 0));
    *t = (struct temporary){0};
}
