#include "storage/s3/failure.h"

/* Those whose status alone would mislead. Any of them may also come after a 200. */
static const struct {
    const char *name;
    enum err_code code;
    bool may_pass;
} meanings[] = {
    {"InternalError", ERR_INTERNAL, true},
    {"ServiceUnavailable", ERR_UNAVAILABLE, true},
    {"SlowDown", ERR_UNAVAILABLE, true},
    {"Throttling", ERR_UNAVAILABLE, true},
    {"ThrottlingException", ERR_UNAVAILABLE, true},
    {"RequestLimitExceeded", ERR_UNAVAILABLE, true},
    {"IDPCommunicationError", ERR_UNAVAILABLE, true},
    {"RequestTimeout", ERR_DEADLINE_EXCEEDED, true},
    {"IncompleteBody", ERR_UNAVAILABLE, true},
    {"BadDigest", ERR_DATA_LOSS, true},
    {"XAmzContentSHA256Mismatch", ERR_DATA_LOSS, true},
    {"OperationAborted", ERR_UNAVAILABLE, true},
    {"ConditionalRequestConflict", ERR_ABORTED, true},
    {"PreconditionFailed", ERR_FAILED_PRECONDITION},
    {"BucketNotEmpty", ERR_FAILED_PRECONDITION},
    {"NoSuchUpload", ERR_FAILED_PRECONDITION},
    {"InvalidAccessKeyId", ERR_UNAUTHENTICATED},
    {"SignatureDoesNotMatch", ERR_UNAUTHENTICATED},
    {"ExpiredToken", ERR_UNAUTHENTICATED},
    {"InvalidToken", ERR_UNAUTHENTICATED},
    {"TokenRefreshRequired", ERR_UNAUTHENTICATED},
};

struct slice s3_failure_of(const struct http_answer *answer)
{
    struct slice rest = answer->body;
    struct xml_element root;
    if (!xml_next(&rest, &root))
        return SLICE("");
    if (slice_equal(root.name, SLICE("ErrorResponse")))
        return xml_child(root.content, "Error");
    return slice_equal(root.name, SLICE("Error")) ? root.content : SLICE("");
}

bool s3_failure_is(const struct http_answer *answer, const char *code)
{
    return slice_equal(xml_child(s3_failure_of(answer), "Code"), slice_of(code));
}

/* Its other members are not shown, since they can repeat the token. */
void s3_failure_explain(struct http_answer *answer, struct err *err)
{
    struct slice failure = s3_failure_of(answer);
    if (!failure.size)
        return;
    struct xml_text name = xml_child_text(failure, "Code");
    struct xml_text message = xml_child_text(failure, "Message");
    enum err_code code = answer->status == 200 ? ERR_UNKNOWN : err->code;
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (strcmp(name.text, meanings[i].name) == 0) {
            code = meanings[i].code;
            answer->may_pass = meanings[i].may_pass;
        }
    }
    struct slice sentence = slice_trim(slice_of(message.text));
    slice_take_suffix(&sentence, SLICE("."));
    err_format(err, code, "%.*s (%.60s)", (int)MIN(sentence.size, 600), sentence.data, name.text);
}
