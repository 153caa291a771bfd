/* failure.h: what an error from S3 or STS means. */
#pragma once
#include "storage/driver.h"
#include "storage/s3/xml.h"

/* The content of the answer's <Error>, which even one with the status 200 may hold; or empty. */
struct slice s3_failure_of(const struct http_answer *answer);
bool s3_failure_is(const struct http_answer *answer, const char *code);

/* Improves on `err` and on `answer->may_pass`, if the answer has an <Error>. */
void s3_failure_explain(struct http_answer *answer, struct err *err);
