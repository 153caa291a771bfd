/* The reader of HTTP responses, whole and a byte at a time. */
#include "net/response.h"
#include "support/test.h"

#define CHUNKED "HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"

static bool read_in_pieces(struct response *r, struct slice text, size_t piece_bytes,
                           struct err *err)
{
    *r = response_start(16);
    for (size_t at = 0; at < text.size; at += piece_bytes)
        if (!response_read(r, (struct slice){text.data + at, MIN(piece_bytes, text.size - at)},
                           err))
            return false;
    return true;
}

static void every_framing_is_read(void **state)
{
    static const struct {
        const char *text, *body;
        bool keeps_alive;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", "hi", true},
        {"HTTP/1.1 200\ncontent-length:2\n\nhi", "hi", true},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "", true},
        {"HTTP/1.1 204 No Content\r\n\r\n", "", true},
        {CHUNKED "1;x=y\r\na\r\nA\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n", "a0123456789", true},
        {"HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 1\r\n\r\na", "a", false},
        {"HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na", "a", false},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab", "a", false},
        {"HTTP/1.1 200 OK\r\n\r\nto the end", "to the end", false},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct err err;
        struct response r;
        assert_ok(read_in_pieces(&r, slice_of(cases[i / 2].text), i % 2 ? 1 : KIB, &err));
        assert_int_equal(r.keeps_alive, cases[i / 2].keeps_alive);
        require(response_end(&r));
        assert_slice_is(buf_slice(&r.body), cases[i / 2].body);
        response_fini(&r);
    }
}

static void what_is_in_doubt_or_too_large_is_refused(void **state)
{
    struct buf endless = BUF_WITH_LIMIT(MIB);
    while (endless.size <= RESPONSE_MAX_HEAD_BYTES)
        buf_add(&endless, SLICE("HTTP/1.1 102 Processing\r\n\r\n"));
    const char *cases[][2] = {
        {"HTTP/2 200\r\n", "status line"},
        {"HTTP/1.1 2000 OK\r\n", "status line"},
        {"HTTP/1.1 200 OK\r\nnonsense\r\n", "not a header"},
        {"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n", "Content-Length"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n", "Content-Length"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 18446744073709551617\r\n\r\n", "limit of 16"},
        {"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n", "Content-Encoding"},
        {"HTTP/1.0 200 OK\r\n\r\n0123456789abcdefg", "limit of 16"},
        {CHUNKED "9\r\n123456789\r\n9\r\n", "limit of 16"},
        {CHUNKED "1\r\nab\r\n", "end of a chunk"},
        {CHUNKED "\r\n", "size of a chunk"},
        {buf_string(&endless), "headers are longer"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct err err;
        struct response r;
        assert_fails(read_in_pieces(&r, slice_of(cases[i / 2][0]), i % 2 ? 1 : KIB, &err),
                     ERR_INTERNAL, cases[i / 2][1]);
        response_fini(&r);
    }
    buf_fini(&endless);
}

static void one_that_is_cut_short_is_not_whole(void **state)
{
    struct slice text = SLICE(CHUNKED "2\r\nhi\r\n0\r\n\r\n");
    while (text.size-- > 0) {
        struct err err;
        struct response r;
        assert_ok(read_in_pieces(&r, text, KIB, &err));
        require(!response_end(&r));
        response_fini(&r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_framing_is_read),
        cmocka_unit_test(what_is_in_doubt_or_too_large_is_refused),
        cmocka_unit_test(one_that_is_cut_short_is_not_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
