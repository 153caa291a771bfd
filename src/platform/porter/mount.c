#include "platform/porter/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/executor/host.h"
#include "platform/executor/paths.h"

#define START_SECONDS 60.0
#define PAUSE_MS 20
#define QUIET_LOOKS 3 /* a file joins rclone's queue a moment after its last descriptor closes */
#define QUIET_PAUSE_MS 100
#define MOST_TRIES 10 /* of rclone's, whose pauses double */
#define LAST_WORDS_BYTES 600

/* In the client's folder, where it runs. */
#define CONTROL_SOCKET "control"
#define CLIENT_LOG "log"

static struct path client_folder(const struct errand *e)
{
    return path_format("%s.client", e->stem);
}

static bool is_rclone(const struct errand *e)
{
    return strcmp(e->plan.client, CLIENT_RCLONE) == 0;
}

static void add_rclone(struct arena *arena, const struct errand *e, struct words *args,
                       struct words *env)
{
    WORDS_ADD(arena, args, "mount", "--config=/dev/null", "--gcs-bucket-policy-only",
              "--gcs-no-check-bucket",
              word_format(arena, "--gcs-endpoint=%s/storage/v1/", e->server.url),
              word_format(arena, "--gcs-project-number=%s", e->server.project), "--cache-dir=cache",
              "--vfs-cache-mode=writes", "--vfs-write-back=100ms", "--dir-cache-time=5s",
              "--file-perms=0777", "--umask=0", "--rc", "--rc-no-auth",
              word_format(arena, "--rc-addr=unix://%s", CONTROL_SOCKET));
    words_add(arena, env, word_format(arena, "RCLONE_GCS_ACCESS_TOKEN=%s", e->server.token));
}

/* It finds the server as Google's other clients do. */
static void add_gcsfuse(struct arena *arena, const struct errand *e, struct words *args,
                        struct words *env)
{
    WORDS_ADD(arena, args, "--foreground", "--implicit-dirs", "--file-mode=777", "--dir-mode=777",
              "--rename-dir-limit=100000", "--enable-hns=false",
              word_format(arena, "--temp-dir=%s", client_folder(e).text));
    json_t *variables = json_object(), *value;
    const char *name;
    clients_set_variables(&e->server, e->plan.credentials, variables);
    json_object_foreach(variables, name, value)
        words_add(arena, env, word_format(arena, "%s=%s", name, json_string_value(value)));
    json_decref(variables);
}

/* `log` is where it prints; it may be NULL. */
static pid_t spawn(const struct words *args, const struct words *env, const char *folder,
                   const char *log)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    umask(022);
    if (chdir(folder) == 0) {
        int fd = open(log ? log : "/dev/null", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
            dup2(fd, stream);
        execve(args->items[0], (char *const *)args->items, (char *const *)env->items);
    }
    _exit(127);
}

static bool client_failed(const struct errand *e, const char *how, struct err *err)
{
    char text[LAST_WORDS_BYTES];
    int fd = open(path_join(client_folder(e).text, CLIENT_LOG).text, O_RDONLY | O_CLOEXEC);
    off_t start = lseek(fd, 0, SEEK_END) - (off_t)sizeof text;
    ssize_t got = pread(fd, text, sizeof text, MAX(start, 0));
    if (fd >= 0)
        close(fd);
    struct slice words = slice_trim((struct slice){text, (size_t)MAX(got, 0)});
    return err_set(err, ERR_FAILED_PRECONDITION, "%s %s%s%.*s", e->plan.client_command.items[0],
                   how, words.size ? ": " : "", (int)words.size, words.data);
}

static bool has_exited(pid_t client)
{
    return waitpid(client, NULL, WNOHANG) != 0;
}

static bool is_mounted(const struct errand *e)
{
    struct stat inner, outer;
    return stat(e->plan.folder, &inner) == 0 && stat(client_folder(e).text, &outer) == 0 &&
           inner.st_dev != outer.st_dev;
}

bool mount_begin(const struct errand *e, pid_t *client, struct err *err)
{
    struct arena arena = {0};
    struct words args = {0}, env = {0};
    words_add(&arena, &args, e->plan.client_command.items[0]);
    WORDS_ADD(&arena, &env, "PATH=" SYSTEM_PATH,
              word_format(&arena, "HOME=%s", client_folder(e).text));
    (is_rclone(e) ? add_rclone : add_gcsfuse)(&arena, e, &args, &env);
    words_add_each(&arena, &args, e->plan.client_command.items + 1);
    if (is_rclone(e))
        words_add(&arena, &args, ":gcs:");
    words_add(&arena, &args, e->plan.folder);
    bool ok = (mkdir(client_folder(e).text, 0700) == 0 &&
               (*client = spawn(&args, &env, client_folder(e).text, CLIENT_LOG)) > 0) ||
              err_system(err, "cannot start %s", args.items[0]);
    arena_fini(&arena);
    for (double due = clock_seconds() + START_SECONDS; ok && !is_mounted(e);
         poll(NULL, 0, PAUSE_MS))
        if (has_exited(*client) || clock_seconds() > due)
            return client_failed(e, "did not mount /gcs", err);
    if (ok)
        errand_say(PORTER_NOTICE, "%s mounted by %s.",
                   e->plan.buckets.count ? "The buckets that are kept elsewhere are" : "/gcs is",
                   e->plan.client);
    return ok;
}

/* rclone uploads a file after it has been closed. */
static bool await_queue(const struct errand *e, struct http_client *control, struct err *err)
{
    json_t *nothing = json_object();
    bool ok = true;
    for (int quiet = 0; ok && quiet < QUIET_LOOKS; poll(NULL, 0, QUIET_PAUSE_MS)) {
        json_t *answer = http_client_json(control, "POST", "http://rclone/vfs/queue", nothing, err);
        const json_t *queue = json_object_get(answer, "queue");
        quiet = json_array_size(queue) ? 0 : quiet + 1;
        ok = answer || err_wrap(err, "rclone does not say what it has stored");
        for (size_t i = 0; ok && i < json_array_size(queue); i++)
            ok = json_get_count(json_array_get(queue, i), "tries") <= MOST_TRIES ||
                 client_failed(e, "cannot store a file", err);
        json_decref(answer);
    }
    json_decref(nothing);
    return ok;
}

bool mount_flush(const struct errand *e, pid_t client, struct err *err)
{
    if (has_exited(client))
        return client_failed(e, "ended before the replica did", err);
    if (!is_rclone(e)) /* gcsfuse has stored a file by the time that it is closed */
        return true;
    if (chdir(client_folder(e).text) != 0) /* a socket's path is short */
        return err_system(err, "cannot enter %s", client_folder(e).text);
    struct http_client *control = http_client_new(
        &(struct http_client_settings){.direct = true, .socket_path = CONTROL_SOCKET}, err);
    bool ok = control && await_queue(e, control, err);
    http_client_free(control);
    return ok;
}

void mount_end(const struct errand *e)
{
    if (umount2(e->plan.folder, MNT_DETACH | UMOUNT_NOFOLLOW) == 0 || errno != EPERM)
        return;
    struct arena arena = {0};
    struct words args = {0}, env = {0};
    const char *helper = path_search(&arena, SYSTEM_PATH, "fusermount3");
    WORDS_ADD(&arena, &args, helper ? helper : "/bin/fusermount", "-uz", e->plan.folder);
    words_add(&arena, &env, "PATH=" SYSTEM_PATH);
    pid_t child = spawn(&args, &env, "/", NULL);
    if (child > 0)
        waitpid(child, NULL, 0);
    arena_fini(&arena);
}
