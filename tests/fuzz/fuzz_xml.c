/* What S3 may answer: every element lies within its parent, and no text grows in decoding. */
#include <assert.h>
#include <stdint.h>

#include "storage/s3/failure.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void visit(struct slice content, int depth)
{
    struct buf text = BUF_WITH_LIMIT(64 * MIB);
    xml_decode(&text, content);
    assert(text.size <= content.size);
    buf_fini(&text);
    struct xml_element element;
    for (struct slice rest = content; depth < 8 && xml_next(&rest, &element);) {
        assert(element.content.data > content.data &&
               element.content.data + element.content.size <= rest.data);
        visit(element.content, depth + 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_answer answer = {200, .body = {(const char *)data, size}};
    visit(answer.body, 0);
    s3_failure_explain(&answer, &(struct err){0});
    return 0;
}
