/* The parts of the S3 driver that need no server: signatures, XML, profiles, addresses and sums. */
#include "storage/s3/aws.h"
#include "storage/s3/profile.h"
#include "storage/s3/sigv4.h"
#include "storage/s3/xml.h"
#include "storage/verifier.h"
#include "support/scratch.h"
#include "support/test.h"

/* The four in "Signature Calculations for the Authorization Header", in S3's API reference. */
static void signatures_are_those_of_the_published_examples(void **state)
{
    static const struct {
        const char *method, *path, *query, *body, *headers[2], *names, *signature;
    } examples[] = {
        {"GET",
         "/test.txt",
         "",
         "",
         {"Range: bytes=0-9"},
         "host;range;x-amz-content-sha256;x-amz-date",
         "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
        {"PUT",
         "/test%24file.text",
         "",
         "Welcome to Amazon S3.",
         {"x-amz-storage-class: REDUCED_REDUNDANCY", "Date:  Fri, 24 May   2013 00:00:00 GMT "},
         "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class",
         "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"},
        {"GET",
         "/",
         "lifecycle=",
         "",
         {NULL},
         "host;x-amz-content-sha256;x-amz-date",
         "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
        {"GET",
         "/",
         "prefix=J&max-keys=2",
         "",
         {NULL},
         "host;x-amz-content-sha256;x-amz-date",
         "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct sigv4_hash hash = sigv4_hash(slice_of(examples[i].body));
        struct path hash_line = path_format("x-amz-content-sha256: %s", hash.text);
        const char *headers[] = {"x-amz-date: 20130524T000000Z",
                                 "Host: examplebucket.s3.amazonaws.com",
                                 hash_line.text,
                                 examples[i].headers[0],
                                 examples[i].headers[1],
                                 NULL};
        struct buf out = BUF_WITH_LIMIT(KIB);
        sigv4_sign(&(struct sigv4_request){examples[i].method, examples[i].path, examples[i].query,
                                           headers, hash.text, "20130524T000000Z", "us-east-1",
                                           "AKIAIOSFODNN7EXAMPLE",
                                           "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
                   &out);
        struct path expected = path_format(
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=%s, Signature=%s",
            examples[i].names, examples[i].signature);
        assert_string_equal(buf_string(&out), expected.text);
        buf_fini(&out);
    }
}

static void xml_is_read_as_servers_write_it(void **state)
{
    struct slice root = xml_child(
        SLICE(
            " <?xml version=\"1.0\"?>\n<!-- <R>no</R> --><R xmlns='a>b'><In><Key>deeper</Key></In>"
            "<Empty/><Key> a&amp;lt;&#34;&#xe9;&#0;&bad;<![CDATA[</Key>&amp;]]></Key ></R>"),
        "R");
    assert_string_equal(xml_child_text(root, "Key").text, " a&lt;\"é&#0;&bad;</Key>&amp;");
    assert_string_equal(xml_child_text(root, "Empty").text, "");
    assert_string_equal(xml_child_text(root, "Absent").text, "");

    static const char *const broken[] = {"",     "<R><A>1</A>", "<R></S>",
                                         "</R>", "<R",          "<R a='>x</R>"};
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        struct slice rest = slice_of(broken[i]);
        assert_false(xml_next(&rest, &(struct xml_element){0}));
    }
}

static void a_profile_is_gathered_from_both_files(void **state)
{
    struct path config = scratch_file(
        "config", SLICE("\xef\xbb\xbf# note\r\n[default]\r\nregion=no\r\n[dev]\r\nregion=no\r\n"
                        "[profile \"dev\"] ; note\r\n  Region = eu-west-1\r\n  services = mine\r\n"
                        "  s3 =\r\n    addressing_style = path\r\n  aws_access_key_id = old\r\n"
                        "[services mine]\r\ns3 = \r\n\tendpoint_url = http://h/#x"));
    struct path keys = scratch_file("keys", SLICE("[dev]\raws_access_key_id = a=b\r"));
    struct path first = path_format("AWS_CONFIG_FILE=%s", config.text);
    struct path second = path_format("AWS_SHARED_CREDENTIALS_FILE=%s", keys.text);
    struct err err;
    json_t *p =
        aws_profile_load((char *[]){first.text, second.text, "AWS_PROFILE=dev", NULL}, &err);
    assert_ok(p != NULL);
    assert_string_equal(json_get_string(p, "region"), "eu-west-1");
    assert_string_equal(json_get_string(p, "aws_access_key_id"), "a=b");
    assert_string_equal(json_get_string(p, "s3.addressing_style"), "path");
    assert_string_equal(json_get_string(p, "s3.endpoint_url"), "http://h/#x");
    assert_fails(aws_profile_parse(SLICE("[a]\n\nsecret\n"), true, p, &err), ERR_INVALID_ARGUMENT,
                 "line 3 is neither");
    json_decref(p);
}

static bool prepare(struct aws *aws, struct err *err)
{
    return aws_prepare(aws, &(struct store){0}, &(struct http_client_settings){0}, err);
}

static void a_buckets_address_follows_the_settings(void **state)
{
    static const struct {
        char *variables[3];
        const char *bucket, *url;
    } cases[] = {
        {{NULL}, "b", "https://b.s3.us-east-1.amazonaws.com"},
        {{NULL}, "", "https://s3.us-east-1.amazonaws.com"},
        {{"AWS_DEFAULT_REGION=no", "AWS_REGION=eu-west-1"},
         "b.c",
         "https://s3.eu-west-1.amazonaws.com/b.c"},
        {{"AWS_DEFAULT_REGION=cn-north-1"}, "b", "https://b.s3.cn-north-1.amazonaws.com.cn"},
        {{"AWS_S3_ADDRESSING_STYLE=path"}, "b", "https://s3.us-east-1.amazonaws.com/b"},
        {{"AWS_ENDPOINT_URL=http://no", "AWS_ENDPOINT_URL_S3=http://h:9/in/"},
         "b",
         "http://h:9/in/b"},
        {{"AWS_ENDPOINT_URL=https://h:443/", "AWS_S3_ADDRESSING_STYLE=virtual"},
         "b",
         "https://b.h"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        struct aws_address a;
        struct aws *aws = aws_new(cases[i].variables);
        assert_ok(prepare(aws, &err));
        assert_false(aws_learn_region(aws, slice_of(cases[i].bucket), SLICE("x.invalid/")));
        aws_find_address(aws, slice_of(cases[i].bucket), &a);
        assert_string_equal(path_format("%s%s%s", a.scheme, a.host, a.root).text, cases[i].url);
        aws_free(aws);
    }
}

static void settings_that_make_no_sense_are_refused(void **state)
{
    static char *const cases[][2] = {
        {"AWS_REGION=a.b/", "is not an AWS region"},
        {"AWS_ENDPOINT_URL=h:9000", "not a plain URL"},
        {"AWS_ENDPOINT_URL=http://me:secret@h", "endpoint http://h is not"},
        {"AWS_S3_ADDRESSING_STYLE=host", "path, virtual or auto"},
        {"AWS_CA_BUNDLE=/absent", "AWS_CA_BUNDLE"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        char *variables[] = {cases[i][0], NULL};
        struct aws *aws = aws_new(variables);
        assert_fails(prepare(aws, &err), ERR_INVALID_ARGUMENT, cases[i][1]);
        aws_free(aws);
    }
}

/* The CRCs are the catalogued check values: e3069283, cbf43926 and ae8b14860a799888. */
static void each_checksum_accepts_its_check_value_alone(void **state)
{
    const struct sum_claim claims[] = {
        sum_claim_of(SUM_CRC32C, SLICE("4waSgw==")),
        sum_claim_of(SUM_CRC32, SLICE("y/Q5Jg==")),
        sum_claim_of(SUM_CRC64NVME, SLICE("rosUhgp5mIg=")),
        sum_claim_of_md5(SLICE("25f9e794323b453885f5181f1b624d0b")),
    };
    for (size_t i = 0; i < COUNT_OF(claims); i++) {
        for (size_t cut = 0; cut <= 10; cut++) {
            struct err err;
            struct verifier v;
            verifier_init(&v, claims[i]);
            verifier_add(&v, (struct slice){"1234567890", cut});
            verifier_add(&v, slice_from(SLICE("123456789"), MIN(cut, 9)));
            assert_int_equal(verifier_check(&v, &err), cut < 10);
            verifier_fini(&v);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signatures_are_those_of_the_published_examples),
        cmocka_unit_test(xml_is_read_as_servers_write_it),
        cmocka_unit_test(a_profile_is_gathered_from_both_files),
        cmocka_unit_test(a_buckets_address_follows_the_settings),
        cmocka_unit_test(settings_that_make_no_sense_are_refused),
        cmocka_unit_test(each_checksum_accepts_its_check_value_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
