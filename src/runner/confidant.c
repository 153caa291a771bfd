#include "runner/confidant.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "runner/plan.h"
#include "runner/report.h"

#define VARIABLE_MAX_BYTES (128 * KIB) /* the kernel takes no longer one */

int confidant_pack(const struct words *secrets, struct err *err)
{
    int fd = memfd_create("trainyard-secrets", MFD_CLOEXEC);
    bool ok = fd >= 0 || err_system(err, "cannot hand the secrets over");
    for (size_t i = 0; ok && i < secrets->count; i++)
        ok = file_write_all(fd, (struct slice){secrets->items[i], strlen(secrets->items[i]) + 1},
                            "the secrets", err);
    if (!ok && fd >= 0)
        close(fd);
    return ok ? fd : -1;
}

bool confidant_init(struct confidant *c, struct arena *arena, struct err *err)
{
    off_t size = lseek(STDIN_FILENO, 0, SEEK_END);
    if (size <= 0 || size > (off_t)RUN_PLAN_MAX_BYTES)
        return err_set(err, ERR_DATA_LOSS, "its secrets were not handed over");
    char *text = arena_alloc(arena, (size_t)size + 1);
    int nothing = pread(STDIN_FILENO, text, (size_t)size, 0) == size
                      ? open("/dev/null", O_RDWR | O_CLOEXEC)
                      : -1;
    if (nothing < 0)
        return err_system(err, "cannot read its secrets");
    dup2(nothing, STDIN_FILENO);
    close(nothing);

    struct words values = {0};
    for (struct slice rest = {text, (size_t)size}; rest.size;) {
        struct slice secret = slice_take_until(&rest, '\0');
        words_add(arena, &c->secrets, secret.data);
        slice_take_until(&secret, '=');
        words_add(arena, &values, secret.data);
    }
    c->redactor = redactor_new(&values);
    c->masked = BUF_WITH_LIMIT(RUN_PLAN_MAX_BYTES);
    return true;
}

void confidant_fini(struct confidant *c)
{
    redactor_free(c->redactor);
    buf_fini(&c->masked);
}

static struct slice pass(struct confidant *c, struct redacted_stream *stream, struct slice bytes,
                         bool is_last)
{
    if (!c->redactor)
        return bytes;
    buf_clear(&c->masked);
    redactor_feed(c->redactor, stream, bytes, &c->masked);
    if (is_last)
        redactor_finish(c->redactor, stream, &c->masked);
    return buf_slice(&c->masked);
}

struct slice confidant_mask_output(struct confidant *c, enum log_stream stream, struct slice bytes)
{
    return pass(c, &c->streams[stream], bytes, false);
}

struct slice confidant_end_output(struct confidant *c, enum log_stream stream)
{
    return pass(c, &c->streams[stream], SLICE(""), true);
}

struct slice confidant_mask_text(struct confidant *c, struct slice text)
{
    return pass(c, &(struct redacted_stream){0}, text, true);
}

/* The question is a secret's number. Past the last, the answer is empty. */
struct slice confidant_answer(const struct confidant *c, struct slice question)
{
    uint32_t number = UINT32_MAX;
    if (question.size == sizeof number)
        memcpy(&number, question.data, sizeof number);
    return slice_of(number < c->secrets.count ? c->secrets.items[number] : "");
}

void confidant_fetch(struct arena *arena)
{
    char *answer = arena_alloc(arena, VARIABLE_MAX_BYTES);
    for (uint32_t number = 0;; number++) {
        size_t size = report_ask(REPORT_SECRET, (struct slice){(char *)&number, sizeof number},
                                 (struct iovec){answer, VARIABLE_MAX_BYTES});
        if (!size)
            return;
        putenv((char *)arena_copy(arena, (struct slice){answer, size}).data);
    }
}
