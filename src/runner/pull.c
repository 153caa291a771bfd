#include "runner/pull.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "runner/reference.h"
#include "runner/report.h"

#define OUTPUT_MAX_BYTES (4 * MIB)
#define LOCK_PAUSE_MS 50
#define QUIET_SECONDS 15 /* without a terminal, engines say nothing while a layer downloads */

/* One run of the engine. */
struct errand {
    struct words argv;
    bool is_shown; /* its lines go to the log as they come */
    int pipe[2];
    struct buf output;
    size_t shown_bytes;
};

static bool exec_into_pipe(const void *context, struct err *err)
{
    const struct errand *e = context;
    dup2(e->pipe[1], STDOUT_FILENO);
    dup2(e->pipe[1], STDERR_FILENO);
    return step_exec(e->argv.items, err);
}

static void take_output(struct errand *e)
{
    char bytes[16 * KIB];
    for (ssize_t got; (got = read(e->pipe[0], bytes, sizeof bytes)) > 0;)
        buf_add(&e->output, (struct slice){bytes, (size_t)got});
    struct slice rest = slice_from(buf_slice(&e->output), e->shown_bytes);
    while (e->is_shown && memchr(rest.data, '\n', rest.size)) {
        report_send(REPORT_NOTICE, slice_take_until(&rest, '\n'));
        e->shown_bytes = e->output.size - rest.size;
    }
}

static int follow(struct steps *s, struct errand *e, pid_t pid)
{
    double began = clock_seconds();
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        double before = clock_seconds();
        step_await(s, e->pipe[0], QUIET_SECONDS * 1000);
        take_output(e);
        if (e->is_shown && clock_seconds() - before >= QUIET_SECONDS)
            report_text(REPORT_NOTICE, "Still pulling, after %.0f s.", clock_seconds() - began);
    }
    take_output(e);
    return status;
}

static struct slice last_line(struct slice text)
{
    text = slice_trim(text);
    const char *newline = memrchr(text.data, '\n', text.size);
    return newline ? slice_from(text, (size_t)(newline + 1 - text.data)) : text;
}

/* A failure is given in the engine's last words. The caller finishes the errand's output. */
static bool run(struct steps *s, struct errand *e, const struct words *command, const char *operand,
                struct err *err)
{
    words_add_each(&s->arena, &e->argv, command->items);
    words_add(&s->arena, &e->argv, operand);
    e->output = BUF_WITH_LIMIT(OUTPUT_MAX_BYTES);
    if (pipe2(e->pipe, O_CLOEXEC) != 0)
        return err_system(err, "cannot make a pipe");
    fcntl(e->pipe[0], F_SETFL, O_NONBLOCK);
    pid_t pid;
    bool has_started = step_spawn(s, exec_into_pipe, e, &pid, err),
         ok = has_started && step_succeeded(command->items[0], follow(s, e, pid), err);
    close(e->pipe[0]);
    close(e->pipe[1]);
    struct slice said = last_line(buf_slice(&e->output));
    slice_take_prefix(&said, SLICE("Error: "));
    if (!ok && said.size)
        err_format(err, ERR_ABORTED, "%.*s", (int)said.size, said.data);
    return ok;
}

static bool inspect(struct steps *s, const char *name, struct image *image, struct err *err)
{
    struct errand e = {0};
    bool ok = run(s, &e, &s->plan.container.inspect, name, err) &&
              buf_check(&e.output, "the image's description", err) &&
              image_parse(&s->arena, buf_slice(&e.output), image, err);
    buf_fini(&e.output);
    return ok;
}

static bool pull(struct steps *s, const char *name, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    report_text(REPORT_NOTICE, "Pulling %s", name);
    struct errand e = {.is_shown = true};
    bool ok = run(s, &e, &c->pull, word_format(&s->arena, "%s%s", c->transport, name), err);
    buf_fini(&e.output);
    return ok || err_wrap(err, "its image could not be pulled");
}

static struct path grant_of(const struct container_plan *c, const char *digest)
{
    return path_format("%s%s", c->grants, digest);
}

/* Given a digest, podman disregards the name before it, and would find any project's image. */
static bool find_local(struct steps *s, struct image *image, const char **digest, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    bool ok = inspect(s, *digest ? *digest : c->reference, image, err) &&
              (*digest || !strchr(c->reference, '@') ||
               image_digest_in(&s->arena, image, c->repository) ||
               err_set(err, ERR_NOT_FOUND, "%s: image not known", c->reference));
    *digest = image->id;
    return ok || err_wrap(err, "its image is not in the engine's store");
}

static bool fetch(struct steps *s, struct image *image, const char **digest, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    if (!c->pull.count)
        return find_local(s, image, digest, err);
    const char *name =
        *digest ? word_format(&s->arena, "%s@%s", c->repository, *digest) : c->reference;
    if (*digest && file_exists(grant_of(c, *digest).text) && inspect(s, name, image, err))
        return true;
    if (!pull(s, name, err) || !inspect(s, name, image, err))
        return false;
    if (!*digest && !(*digest = image_digest_in(&s->arena, image, c->repository)))
        return err_set(err, ERR_ABORTED, "the engine knows no digest for %s", name);
    mknod(grant_of(c, *digest).text, S_IFREG | 0600, 0); /* without it, we only ask again */
    return true;
}

static bool await_lock(struct steps *s, int fd, struct err *err)
{
    for (bool has_said = false; flock(fd, LOCK_EX | LOCK_NB) != 0; has_said = true) {
        if (errno != EWOULDBLOCK)
            return err_system(err, "cannot lock %s", s->plan.container.lock);
        if (!has_said)
            report_text(REPORT_NOTICE, "Waiting for another replica to pull the image.");
        step_await(s, -1, LOCK_PAUSE_MS);
        if (s->is_ending)
            return err_set(err, ERR_CANCELLED, "stopped");
    }
    return true;
}

/* Leaves the image empty if another replica has chosen the digest already. */
static bool resolve(struct steps *s, struct image *image, const char **digest, struct err *err)
{
    const char *pin = s->plan.container.pin;
    struct kernel_text chosen = kernel_file_read("", pin);
    if (reference_is_digest(slice_of(chosen.text))) {
        *digest = word_format(&s->arena, "%s", chosen.text);
        return true;
    }
    return fetch(s, image, digest, err) && file_replace(pin, slice_of(*digest), err);
}

bool pull_image(struct steps *s, struct image *image, const char **digest, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    *image = (struct image){0};
    if (!(*digest = c->digest)) {
        int lock = open(c->lock, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        if (lock < 0)
            return err_system(err, "cannot lock %s", c->lock);
        bool ok = await_lock(s, lock, err) && resolve(s, image, digest, err);
        close(lock);
        if (!ok)
            return false;
    }
    return image->id || fetch(s, image, digest, err);
}
