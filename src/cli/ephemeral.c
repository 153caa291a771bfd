#include "cli/ephemeral.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/stop.h"
#include "base/tree.h"

static void remove_home(const struct ephemeral *e)
{
    struct err err;
    if (!tree_remove(e->home.text, &err))
        log_warning("%s", err.message);
}

/* Sends one `struct err` down the line: why it could not start, or zeros. */
_Noreturn static void serve(const struct ephemeral *e, const struct site_options *options,
                            int line_fd)
{
    setsid(); /* Ctrl-C is for the command, which may need the server as it stops */
    stop_catch_signals();
    struct err err = {0};
    struct site *site = site_start(options, &err);
    if (site)
        err = (struct err){0};
    struct pollfd events[] = {{line_fd, POLLIN}, {stop_descriptor(), POLLIN}};
    if (send(line_fd, &err, sizeof err, MSG_NOSIGNAL) > 0 && site)
        TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), -1));
    site_stop(site);
    remove_home(e);
    exit(site ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool fork_server(struct ephemeral *e, const struct site_options *options, struct err *err)
{
    int line[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line) != 0)
        return err_system(err, "cannot start a server");
    e->server = fork();
    if (e->server == 0) {
        close(line[0]);
        serve(e, options, line[1]);
    }
    e->line_fd = line[0];
    bool ok = e->server > 0 || err_system(err, "cannot start a server");
    close(line[1]);
    if (ok && TEMP_FAILURE_RETRY(recv(e->line_fd, err, sizeof *err, 0)) != sizeof *err)
        return err_set(err, ERR_INTERNAL, "the server ended before it was ready");
    return ok && err->code == 0;
}

bool ephemeral_start(struct ephemeral *e, struct site_options options, struct err *err)
{
    const char *parent = getenv("TMPDIR");
    *e = (struct ephemeral){path_join(parent && *parent ? parent : "/tmp", "trainyard-XXXXXX"), -1,
                            -1};
    if (!mkdtemp(e->home.text))
        return err_system(err, "cannot make a temporary home at %s", e->home.text);
    options.home = e->home.text;
    options.host = "127.0.0.1";
    options.port = 0;
    options.is_ephemeral = true;
    if (fork_server(e, &options, err))
        return true;
    ephemeral_stop(e);
    return false;
}

void ephemeral_stop(struct ephemeral *e)
{
    if (e->line_fd >= 0)
        close(e->line_fd);
    if (e->server > 0)
        TEMP_FAILURE_RETRY(waitpid(e->server, NULL, 0));
    remove_home(e); /* in case the server could not */
}
