/* The S3 driver against answers that AWS documents and SeaweedFS never gives. The object is
 * 123456789. It runs under ThreadSanitizer too. */
#include <stdio.h>
#include <unistd.h>

#include "storage/transfer.h"
#include "support/mock_server.h"
#include "support/scratch.h"
#include "support/test.h"

#define MD5 "25f9e794323b453885f5181f1b624d0b"
#define ETAG(text) "ETag: \"" text "\"\r\n"
#define ERROR(code) "<Error><Code>" code "</Code><Message>Why.</Message></Error>"
#define PAGE(content) "<ListBucketResult>" content "</ListBucketResult>"
#define OBJECT(key)                                                                                \
    "<Contents><Key>" key "</Key><Size>9</Size><ETag>&quot;e&quot;</ETag></Contents>"
#define MORE(token)                                                                                \
    "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define BEGUN                                                                                      \
    "<InitiateMultipartUploadResult><UploadId>i/d</UploadId></InitiateMultipartUploadResult>"
#define COMPLETED                                                                                  \
    "<CompleteMultipartUploadResult><ETag>\"e-1\"</ETag></CompleteMultipartUploadResult>"
#define GRANT(key, year)                                                                           \
    "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"            \
    "<AccessKeyId>" key "</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t" key    \
    "</SessionToken><Expiration>" year "-01-01T00:00:00Z</Expiration></Credentials>"               \
    "</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"

#define KEYS "AWS_ACCESS_KEY_ID=k", "AWS_SECRET_ACCESS_KEY=s"
#define SERVE(...) (MOCK_START(&server, __VA_ARGS__), connect_with(KEYS))

static struct mock_server server;
static struct store store;
static struct inventory found;

static void connect_with(char *first, char *second)
{
    struct path endpoint = path_format("AWS_ENDPOINT_URL=%s", server.url);
    services_free(store.services);
    store = STORE_OF(services_new((char *[]){endpoint.text, first, second, NULL}));
    store.patience_seconds = 10;
}

static int set_up(void **state)
{
    return setenv("no_proxy", "*", 1);
}

static int tear_down(void **state)
{
    services_free(store.services);
    store.services = NULL;
    inventory_fini(&found);
    mock_fini(&server);
    return 0;
}

static bool list(struct err *err)
{
    return store_list(&store, "s3://b/d/", 0, &found, err);
}

static void a_listing_is_followed_through_empty_pages_and_failures(void **state)
{
    struct err err;
    SERVE({200, PAGE(OBJECT("d/a+%2B") "<EncodingType>url</EncodingType>" MORE("a&amp;b"))},
          {200, PAGE(MORE("c"))}, {503, ERROR("SlowDown")}, {200, "<ListBucketResult><Conte"},
          {200, PAGE(OBJECT("d/a+%2B") "<CommonPrefixes><Prefix>d/e/</Prefix></CommonPrefixes>")});
    assert_ok(list(&err));
    require(found.count == 3 && version_equal(found.items[0].version, (struct version){"e"}));
    assert_string_equal(found.items[0].name, "s3://b/d/a +");
    assert_string_equal(found.items[1].name, "s3://b/d/a+%2B");
    require(found.items[2].kind == ITEM_FOLDER);
    require(mock_saw(&server, 1, "continuation-token=a%26b "));
    require(mock_saw(&server, 4, "continuation-token=c "));
}

static void a_listing_that_makes_no_sense_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {PAGE(MORE("same")), "repeats a page"},
        {PAGE(MORE("")), "does not lead to its next page"},
        {PAGE(OBJECT("e")), "not asked for"},
        {PAGE(OBJECT("d/%00") "<EncodingType>url</EncodingType>"), "not asked for"},
        {PAGE("<Contents><Key>d/a</Key></Contents>"), "without a size"},
        {"<html><p>Sign in</html>", "right endpoint"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        SERVE({200, cases[i][0]}, {200, cases[i][0]});
        assert_fails(list(&err), ERR_UNKNOWN, cases[i][1]);
    }
}

static void the_service_puts_us_right_about_its_region_and_clock(void **state)
{
    struct err err;
    SERVE(
        {301, ERROR("PermanentRedirect"), "x-amz-bucket-region: eu-west-1\r\n"},
        {400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-2</Region></Error>"},
        {403, ERROR("RequestTimeTooSkewed"), "Date: Fri, 24 May 2013 01:00:00 GMT\r\n"},
        {200, PAGE("")}, {403, ERROR("AccessDenied"), "x-amz-bucket-region: eu-west-2\r\n"});
    assert_ok(list(&err));
    assert_fails(list(&err), ERR_PERMISSION_DENIED, "Why (AccessDenied)");
    require(mock_saw(&server, 1, "/eu-west-1/s3/"));
    require(mock_saw(&server, 4, "Credential=k/20130524/eu-west-2/s3/"));
    require(server.request_count == 5);
}

static void a_web_identity_is_traded_again_when_its_credentials_run_out(void **state)
{
    struct err err;
    MOCK_START(&server, {400, "<ErrorResponse>" ERROR("IDPCommunicationError") "</ErrorResponse>"},
               {200, GRANT("A", "2001")}, {200, PAGE("")}, {200, GRANT("B", "2999")},
               {200, PAGE("")}, {400, ERROR("ExpiredToken")}, {200, GRANT("C", "2999")},
               {200, PAGE("")});
    struct path file =
        path_format("AWS_WEB_IDENTITY_TOKEN_FILE=%s", scratch_file("token", SLICE("one+\n")).text);
    connect_with("AWS_ROLE_ARN=arn:role/r", file.text);
    assert_ok(list(&err));
    scratch_file("token", SLICE("two"));
    assert_ok(list(&err) && list(&err));
    require(mock_saw(&server, 1, "RoleArn=arn%3Arole%2Fr&") &&
            mock_saw(&server, 1, "Token=one%2B"));
    require(mock_saw(&server, 3, "WebIdentityToken=two"));
    require(mock_saw(&server, 5, "x-amz-security-token: tB\r\n"));
    require(mock_saw(&server, 7, "Credential=C/") &&
            mock_saw(&server, 7, ";x-amz-security-token,"));
}

static void a_credential_cannot_add_a_header(void **state)
{
    struct err err;
    MOCK_START(&server, {200, PAGE("")});
    connect_with("AWS_ACCESS_KEY_ID=k\r\nX: y", "AWS_SECRET_ACCESS_KEY=s");
    assert_fails(list(&err), ERR_UNAUTHENTICATED, "another character");
    require(!mock_saw(&server, 0, ""));
}

static bool download(const char *etag, struct err *err)
{
    struct item object = {"s3://b/o", .size = 9};
    snprintf(object.version.text, sizeof object.version.text, "%s", etag);
    return transfer(&store, &object, scratch_path("file").text, err);
}

static void a_download_is_checked_by_what_the_object_has(void **state)
{
    struct err err;
    SERVE({200, "12345678_", ETAG(MD5)},
          {200, "12345678_", ETAG(MD5) "x-amz-server-side-encryption: aws:kms\r\n"},
          {200, NULL, ETAG("e-2") "x-amz-checksum-crc64nvme: rosUhgp5mIg=\r\n"}, {200, "12345678_"},
          {200, NULL, ETAG("e-2") "x-amz-checksum-crc32c: AAAAAA==-2\r\n"}, {200, "123456789"},
          {200, "123456789", ETAG("other")});
    assert_fails(download(MD5, &err), ERR_DATA_LOSS, "checksum");
    assert_ok(download(MD5, &err));
    assert_fails(download("e-2", &err), ERR_DATA_LOSS, "the object's rosUhgp5mIg=");
    assert_ok(download("e-2", &err));
    assert_fails(download("e", &err), ERR_ABORTED, "replaced");
    require(mock_saw(&server, 0, "If-Match: \"" MD5 "\"\r\n"));
}

static bool upload(struct version *version, struct err *err)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], "123456789", 9) == 9 && close(ends[1]) == 0);
    bool ok = store_upload(&store, (struct channel){ends[0], "pipe"}, "s3://b/o", version, err);
    close(ends[0]);
    return ok;
}

static void an_error_after_a_200_is_an_error(void **state)
{
    struct err err;
    struct version version = ANY_VERSION;
    SERVE({200, BEGUN}, {200, NULL, ETAG("p")}, {200, "  \n" ERROR("InternalError")}, {200, "  "},
          {200, COMPLETED}, {200, BEGUN}, {200, NULL, ETAG("p")}, {200, ERROR("InvalidPart")},
          {204});
    store.chunk_bytes = 9;
    assert_ok(upload(&version, &err));
    assert_string_equal(version.text, "e-1");
    assert_fails(upload(&version, &err), ERR_UNKNOWN, "InvalidPart");
    require(mock_saw(&server, 1, "Content-MD5: JfnnlDI7RTiF9RgfG2JNCw==\r\n"));
    require(mock_saw(&server, 7, "If-Match: \"e-1\"\r\n"));
    require(mock_saw(&server, 8, "DELETE /b/o?uploadId=i%2Fd "));
}

static void a_condition_fails_for_another_writer_and_works_without_support(void **state)
{
    struct err err;
    SERVE({409, ERROR("ConditionalRequestConflict")}, {412, ERROR("PreconditionFailed")},
          {200, NULL, ETAG("e") "x-amz-meta-trainyard-write: theirs\r\n"},
          {404, ERROR("NoSuchKey")}, {501}, {200, NULL, ETAG("e")}, {501}, {404},
          {200, NULL, ETAG("new")});
    assert_fails(upload(&NO_VERSION, &err), ERR_ABORTED, "another process");
    assert_fails(upload(&(struct version){"e"}, &err), ERR_ABORTED, "another process");
    assert_fails(upload(&NO_VERSION, &err), ERR_ABORTED, "another process");
    assert_ok(upload(&NO_VERSION, &err));
    require(mock_saw(&server, 0, "If-None-Match: *\r\n") && !mock_saw(&server, 8, "If-None-Match"));
}

static void a_copy_whose_source_fails_makes_nothing(void **state)
{
    struct err err;
    struct path to = scratch_path("copy");
    SERVE({200, "12345678_", ETAG(MD5)});
    assert_fails(
        store_copy(&store, &(struct item){"s3://b/o", .size = 9, .version = {MD5}}, to.text, &err),
        ERR_DATA_LOSS, "cannot download s3://b/o");
    assert_false(file_exists(to.text));
}

static void patience_runs_out_and_a_call_can_be_abandoned(void **state)
{
    struct err err;
    SERVE({503, ERROR("SlowDown"), "Retry-After: 3600\r\n"}, {500, ERROR("InternalError")});
    store.patience_seconds = 0.05;
    assert_fails(list(&err), ERR_UNAVAILABLE, "(InternalError) (tried for 0.05 seconds)");
    static const atomic_bool is_abandoned = true;
    store.is_abandoned = &is_abandoned;
    assert_fails(list(&err), ERR_CANCELLED, "abandoned");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_listing_is_followed_through_empty_pages_and_failures),
        TEST(a_listing_that_makes_no_sense_is_refused),
        TEST(the_service_puts_us_right_about_its_region_and_clock),
        TEST(a_web_identity_is_traded_again_when_its_credentials_run_out),
        TEST(a_credential_cannot_add_a_header),
        TEST(a_download_is_checked_by_what_the_object_has),
        TEST(an_error_after_a_200_is_an_error),
        TEST(a_condition_fails_for_another_writer_and_works_without_support),
        TEST(a_copy_whose_source_fails_makes_nothing),
        TEST(patience_runs_out_and_a_call_can_be_abandoned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
