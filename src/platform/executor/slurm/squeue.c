#include "platform/executor/slurm/squeue.h"

#include <math.h>

#include "base/clock.h"
#include "platform/executor/slurm/commands.h"

#define LISTING_MAX_BYTES (64 * MIB)
#define NAMES_IN_A_CALL 500 /* the kernel takes no argument over 128 KiB */

void squeue_fini(struct squeue *listing)
{
    arena_fini(&listing->arena);
    strset_fini(&listing->asked);
    *listing = (struct squeue){0};
}

/* With a single user, slurmctld sends that user's jobs alone. */
static bool ask_about(struct arena *arena, const struct slurm_config *config,
                      const struct words *names, const struct words *users, struct buf *text,
                      struct err *err)
{
    struct slurm_command squeue;
    if (!command_begin(arena, config, "squeue", NULL, &squeue, err))
        return false;
    WORDS_ADD(arena, &squeue.argv, "--noheader", "--all", "--format", JOB_FORMAT,
              word_format(arena, "--user=%s", words_join(arena, users, ",")),
              word_format(arena, "--name=%s", words_join(arena, names, ",")));
    return command_run(&squeue, text, err);
}

static bool ask_about_all(const struct slurm_config *config, json_t *wanted, struct buf *text,
                          struct err *err)
{
    struct arena arena = {0};
    struct words names = {0}, users = {0};
    size_t left = json_object_size(wanted);
    bool ok = true;
    const char *name;
    json_t *user;
    json_object_foreach(wanted, name, user) {
        words_add(&arena, &names, name);
        if (!words_have(&users, json_string_value(user)))
            words_add(&arena, &users, json_string_value(user));
        if (--left && names.count < NAMES_IN_A_CALL)
            continue;
        ok = ok && ask_about(&arena, config, &names, &users, text, err);
        names = users = (struct words){0};
    }
    arena_fini(&arena);
    return ok;
}

static bool is_ours(struct arena *arena, struct slice line, const json_t *wanted,
                    struct job_line *job)
{
    return reply_job(line, job) && job->phase != JOB_GONE && job->user.size &&
           slice_equal(job->user,
                       slice_of(json_get_string(wanted, arena_copy(arena, job->name).data)));
}

static void take_lines(struct squeue *listing, struct slice text, json_t *wanted)
{
    text = arena_copy(&listing->arena, text);
    size_t lines = 1;
    for (size_t i = 0; i < text.size; i++)
        lines += text.data[i] == '\n';
    listing->jobs = arena_alloc(&listing->arena, lines * sizeof *listing->jobs);
    while (text.size)
        listing->count += is_ours(&listing->arena, slice_take_until(&text, '\n'), wanted,
                                  &listing->jobs[listing->count]);
    const char *name;
    json_t *user;
    json_object_foreach(wanted, name, user)
        strset_add(&listing->asked, slice_of(name));
}

void squeue_ask(struct squeue *listing, const struct slurm_config *config, json_t *wanted)
{
    struct buf text = BUF_WITH_LIMIT(LISTING_MAX_BYTES);
    double began = clock_seconds();
    if (ask_about_all(config, wanted, &text, &listing->failure)) {
        squeue_fini(listing);
        take_lines(listing, buf_slice(&text), wanted);
        listing->answer_time = began;
    } else {
        listing->failure.code = ERR_UNAVAILABLE; /* whatever is wrong, it is no job's fault */
    }
    listing->time = clock_seconds();
    buf_fini(&text);
}

void squeue_doubt(struct squeue *listing, const char *name)
{
    for (size_t i = 0; i < listing->count; i++)
        if (slice_equal(listing->jobs[i].name, slice_of(name)))
            listing->jobs[i].phase = JOB_PENDING;
}

bool squeue_covers(const struct squeue *listing, const char *name)
{
    return strset_find(&listing->asked, slice_of(name)) != STRSET_NONE;
}

struct job_line squeue_find(const struct squeue *listing, const char *name)
{
    struct job_line found = {.reason = SLICE(""), .seconds_left = INFINITY};
    for (size_t i = 0; i < listing->count; i++) {
        const struct job_line *job = &listing->jobs[i];
        if (slice_equal(job->name, slice_of(name)) &&
            (found.phase == JOB_GONE || job->seconds_left < found.seconds_left))
            found = *job;
    }
    if (found.phase == JOB_RUNNING)
        found.seconds_left -= clock_seconds() - listing->answer_time;
    return found;
}
