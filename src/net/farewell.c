#include "net/farewell.h"

#include <microhttpd.h>

#include "base/clock.h"
#include "base/mem.h"

#define QUIET_MS 2000U

struct farewell {
    struct member member;
    struct wire *wire;
    struct buf unsent;
    double deadline; /* 0 until the last words have been written */
};

static void finish(struct farewell *f)
{
    member_leave(&f->member);
    wire_close(f->wire);
    buf_fini(&f->unsent);
    free(f);
}

static void stop(void *owner, bool at_once)
{
    struct farewell *f = owner;
    if (at_once || (f->deadline > 0 && wire_has_delivered(f->wire)))
        finish(f);
}

static void on_change(void *owner)
{
    struct farewell *f = owner;
    struct loop *loop = f->member.loop;
    unsigned quiet_ms = MIN(QUIET_MS, loop->limits.stall_ms);
    if (!wire_flush(f->wire, &f->unsent)) {
        finish(f);
        return;
    }
    if (!f->unsent.size && f->deadline == 0) {
        wire_end_writing(f->wire);
        f->deadline = clock_seconds() + loop->limits.stall_ms / 1e3;
        member_idle(&f->member, quiet_ms);
    }

    /* What is dropped need not be decrypted. */
    struct wire plain = {.fd = f->wire->fd};
    ssize_t got = wire_read(&plain, loop->scratch, sizeof loop->scratch);
    if (got > 0)
        wire_poke(f->wire);
    if (got == WIRE_AGAIN || f->unsent.size)
        return;
    if (got > 0 && clock_seconds() < f->deadline)
        member_idle(&f->member, quiet_ms);
    else
        finish(f);
}

void farewell_start(struct loop *loop, struct wire *wire, struct slice last_words)
{
    struct farewell *f = NEW(struct farewell);
    f->wire = wire;
    f->unsent = BUF_WITH_LIMIT(last_words.size + 1);
    buf_add(&f->unsent, last_words);
    member_join(&f->member, loop, stop, f);
    member_idle(&f->member, loop->limits.stall_ms);
    wire_watch(wire, on_change, f);
}

void farewell_refuse(struct loop *loop, struct wire *wire, unsigned status, const struct err *err)
{
    /* Most clients show only the status line of a refused CONNECT, so the reason goes there too.
     * Our messages hold no text of the client's but host names, which have been checked. */
    struct buf words = BUF_WITH_LIMIT(4 * KIB);
    buf_printf(&words, "HTTP/1.1 %u %s (%s)\r\n", status, MHD_get_reason_phrase_for(status),
               err->message);
    if (status == MHD_HTTP_PROXY_AUTHENTICATION_REQUIRED)
        buf_add(&words, SLICE("Proxy-Authenticate: Basic realm=\"trainyard\"\r\n"));
    buf_printf(&words,
               "Content-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
               strlen(err->message) + 1, err->message);
    farewell_start(loop, wire, buf_slice(&words));
    buf_fini(&words);
}
