/* Multipart bodies, cut at every point. */
#include "platform/api/storage/multipart.h"
#include "support/multipart_trace.h"
#include "support/test.h"

#define TYPE "multipart/related; boundary=edge"

static void assert_trace(const char *type, const char *body, const char *expected)
{
    size_t size = strlen(body);
    for (size_t cut = 0; cut <= size; cut++) {
        const size_t piece_sizes[] = {1, size};
        for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
            struct buf trace = multipart_trace(type, slice_of(body), cut, piece_sizes[i]);
            if (*expected == '!' ? !slice_starts_with(buf_slice(&trace), slice_of(expected))
                                 : !slice_equal(buf_slice(&trace), slice_of(expected)))
                fail_with("cut at %zu gave \"%s\", not \"%s\"", cut, buf_string(&trace), expected);
            buf_fini(&trace);
        }
    }
}

static void test_as_clients_write_them(void **state)
{
    assert_trace("multipart/related; boundary=\"==1==\"",
                 "--==1==\r\nA: 1\r\n\r\n{}\r\n--==1==\r\nB: 2\r\n\r\ndata\r\n--==1==--",
                 "[A: 1\r\n]{}[B: 2\r\n]data");
    assert_trace("Multipart/Related; type=x; Boundary='==1=='",
                 "--==1==\nA: 1\n\n{}\n--==1==\nB: 2\n\ndata\n--==1==--\n",
                 "[A: 1\n]{}[B: 2\n]data");
    assert_trace(TYPE, "preamble\r\n--edge \t\r\n\r\ndata\r\n--edge--\r\nepilogue", "[]data");
}

static void test_data_keeps_every_byte(void **state)
{
    assert_trace(TYPE, "--edge\n\n\r\n\r\n--edge--", "[]\r\n\r");
    assert_trace(TYPE, "--edge\r\n\r\na\n--edge\r\n\r\r\n--edge--", "[]a\n--edge\r\n\r");
    assert_trace(TYPE, "--edge\n\n--edgy\n--edge-\n--edge x\n--edge\r\r\n--edg\n--edge--",
                 "[]--edgy\n--edge-\n--edge x\n--edge\r\r\n--edg");
}

static void test_empty_parts(void **state)
{
    assert_trace(TYPE, "--edge\r\nA: 1\r\n\r\n\r\n--edge\r\nB: 2\r\n\r\n--edge\r\n\r\n--edge--",
                 "[A: 1\r\n][B: 2\r\n][]");
}

static void test_refusals(void **state)
{
    assert_trace(NULL, "--edge--", "!the Content-Type");
    assert_trace("text/plain; boundary=edge", "--edge--", "!the Content-Type");
    assert_trace("multipart/related; boundary=\"\"", "----", "!the Content-Type");
    assert_trace(TYPE, "--other\n\n\n--other--", "!the multipart body does not hold");
    assert_trace(TYPE, "--edge\n\ndata\n--edge-", "!the multipart body ends before");

    struct buf body = BUF_WITH_LIMIT(MIB);
    buf_printf(&body, "--edge\nA: %*s\n\n\n--edge--", (int)MULTIPART_MAX_HEADER_BYTES, "");
    struct buf trace = multipart_trace(TYPE, buf_slice(&body), body.size, 0);
    assert_string_equal(buf_string(&trace), "!a part's headers are longer than 16 KiB");
    buf_fini(&trace);
    buf_fini(&body);
}

static void test_headers(void **state)
{
    struct slice headers = SLICE("Content-Type-X: no\r\ncontent-type:  a/b; c=d:e \r\nEmpty:\r\n");
    assert_slice_is(mime_header(headers, "Content-Type"), "a/b; c=d:e");
    assert_slice_is(mime_header(headers, "Empty"), "");
    assert_slice_is(mime_header(headers, "Content"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_as_clients_write_them),
        cmocka_unit_test(test_data_keeps_every_byte),
        cmocka_unit_test(test_empty_parts),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_headers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
