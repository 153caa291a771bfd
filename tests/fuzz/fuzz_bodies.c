/* The bodies of predictions. Whatever one caller sends, merging it with another's must give a body
 * from which each can be cut out again, unchanged. */
#include <assert.h>
#include <stdint.h>

#include "platform/router/bodies.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_merging(struct elements own, struct slice parameters)
{
    struct buf text = BUF_WITH_LIMIT(MIB + own.text.size + parameters.size);
    predict_body_open(&text);
    buf_add(&text, SLICE("\"before\","));
    buf_add(&text, own.text);
    buf_add(&text, SLICE(",\"after\""));
    predict_body_close(&text, parameters);

    struct predict_body merged;
    struct err err;
    assert(predict_body_read(buf_slice(&text), &merged, &err));
    assert(merged.instances.count == own.count + 2 && slice_equal(merged.parameters, parameters));
    assert(slice_equal(elements_take(&merged.instances, 1).text, SLICE("\"before\"")));
    assert(slice_equal(elements_take(&merged.instances, own.count).text, own.text));
    assert(slice_equal(merged.instances.text, SLICE("\"after\"")));
    buf_fini(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct predict_body body;
    struct predict_answer answer;
    struct err err;
    if (predict_body_read(text, &body, &err))
        check_merging(body.instances, body.parameters);
    if (predict_answer_read(text, &answer, &err) && answer.predictions.count)
        check_merging(answer.predictions, answer.metadata);
    assert(predict_refusal_read(400, text, &err) == 400);
    for (const char *c = err.message; *c; c++)
        assert((unsigned char)*c >= ' ');
    return 0;
}
