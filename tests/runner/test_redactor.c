#include "runner/redactor.h"
#include "support/test.h"

/* The text is fed in pieces of every size. */
static void expect(const char *text, const char *wanted, const char *const *values)
{
    struct arena arena = {0};
    struct words list = {0};
    words_add_each(&arena, &list, values);
    struct redactor *redactor = redactor_new(&list);
    struct redacted_stream stream = {0};
    for (size_t size = strlen(text), piece = 1; piece <= size; piece++) {
        struct buf out = BUF_WITH_LIMIT(KIB);
        for (size_t at = 0; at < size; at += piece)
            redactor_feed(redactor, &stream, (struct slice){text + at, MIN(piece, size - at)},
                          &out);
        redactor_finish(redactor, &stream, &out);
        assert_slice_is(buf_slice(&out), wanted);
        buf_fini(&out);
    }
    redactor_free(redactor);
    arena_fini(&arena);
}

#define EXPECT(text, wanted, ...) expect(text, wanted, (const char *const[]){__VA_ARGS__, NULL})

static void a_value_goes_wherever_it_stands(void **state)
{
    EXPECT("key=hunter2 and hunter2hunter2", "key=*** and ******", "hunter2");
    EXPECT("hunter hunhunter2 hunt", "hunter hun*** hunt", "hunter2");
    EXPECT("pin 42\n", "pin ***\n", " 42\n");
    EXPECT("a b", "a b", " ");
}

static void no_byte_of_values_that_overlap_is_left(void **state)
{
    EXPECT("<abcdef>", "<***>", "abcd", "cdef");
    EXPECT("<abcdef> <abcdx>", "<***> <a***x>", "bcd", "abcdef");
    EXPECT("<aaaaa>", "<***>", "aaa");
}

static void a_file_is_found_whole_by_lines_and_escaped(void **state)
{
    const char *file = "{\n  \"key\": 123456\n}\n";
    EXPECT("{\n  \"key\": 123456\n}\ndone {}", "***\ndone {}", file);
    EXPECT("{\r\n  \"key\": 123456\r\n}", "{\r\n  ***\r\n}", file);
    EXPECT("\"{\\n  \\\"key\\\": 123456\\n}\\n\"", "\"***\\n\"", file);
}

static void only_what_could_begin_a_value_is_held_back(void **state)
{
    struct redactor *redactor = redactor_new(&(struct words){(const char *[]){"hunter2"}, 1});
    struct redacted_stream stream = {0};
    struct buf out = BUF_WITH_LIMIT(KIB);
    redactor_feed(redactor, &stream, SLICE("hunter2\nthe hunt"), &out);
    assert_slice_is(buf_slice(&out), "***\nthe ");
    redactor_finish(redactor, &stream, &out);
    buf_fini(&out);
    redactor_free(redactor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_goes_wherever_it_stands),
        cmocka_unit_test(no_byte_of_values_that_overlap_is_left),
        cmocka_unit_test(a_file_is_found_whole_by_lines_and_escaped),
        cmocka_unit_test(only_what_could_begin_a_value_is_held_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
