#include "storage/s3/aws.h"

#include <pthread.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "storage/http_failure.h"
#include "storage/s3/profile.h"
#include "storage/variables.h"

#define DEFAULT_REGION "us-east-1"
#define MAX_ENDPOINT_BYTES 300
#define MAX_BUNDLE_BYTES (8 * MIB)
#define RENEWAL_MARGIN_US (300 * SECOND_US)

enum addressing { ADDRESS_AUTO, ADDRESS_BY_PATH, ADDRESS_BY_HOST };

struct aws {
    char *const *variables;
    _Atomic int64_t clock_offset_us;

    pthread_mutex_t lock;
    json_t *regions; /* of buckets that are not in `region` */
    json_t *profile; /* NULL until the settings below have been read */
    const char *region, *endpoint;
    enum addressing addressing;
    struct buf authorities;

    pthread_mutex_t renewal; /* held while new credentials are fetched, which can be slow */
    struct aws_credentials credentials;
    int64_t renewal_time_us;
};

struct aws *aws_new(char *const *variables)
{
    struct aws *aws = NEW(struct aws);
    aws->variables = variables;
    aws->regions = json_object();
    aws->authorities = BUF_WITH_LIMIT(MAX_BUNDLE_BYTES);
    pthread_mutex_init(&aws->lock, NULL);
    pthread_mutex_init(&aws->renewal, NULL);
    return aws;
}

void aws_free(struct aws *aws)
{
    json_decref(aws->regions);
    json_decref(aws->profile);
    buf_fini(&aws->authorities);
    pthread_mutex_destroy(&aws->lock);
    pthread_mutex_destroy(&aws->renewal);
    free(aws);
}

/* Empty if it is set nowhere. */
static const char *setting(const struct aws *aws, const char *variable_name, const char *name)
{
    return either(variable(aws->variables, variable_name), json_get_string(aws->profile, name));
}

static const char *endpoint_of(const struct aws *aws, const char *variable_name, const char *name)
{
    return either(
        either(variable(aws->variables, variable_name), setting(aws, "AWS_ENDPOINT_URL", name)),
        json_get_string(aws->profile, "endpoint_url"));
}

/* A region becomes part of a host's name. */
static bool is_region(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] ||
            !strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_",
                    text.data[i]))
            return false;
    return text.size && text.size < sizeof(struct aws_address){0}.region;
}

static bool is_endpoint(struct slice url)
{
    return url.size < MAX_ENDPOINT_BYTES && is_header_word(url) && !strpbrk(url.data, "@?#") &&
           (slice_take_prefix(&url, SLICE("https://")) ||
            slice_take_prefix(&url, SLICE("http://"))) &&
           slice_take_until(&url, '/').size;
}

static bool read_authorities(struct aws *aws, struct err *err)
{
    const char *path = setting(aws, "AWS_CA_BUNDLE", "ca_bundle");
    buf_clear(&aws->authorities);
    if (!*path || file_read(path, &aws->authorities, err))
        return true;
    err->code = ERR_INVALID_ARGUMENT;
    return err_wrap(err, "AWS_CA_BUNDLE");
}

static bool read_settings(struct aws *aws, struct err *err)
{
    aws->region = either(variable(aws->variables, "AWS_REGION"),
                         either(setting(aws, "AWS_DEFAULT_REGION", "region"), DEFAULT_REGION));
    aws->endpoint = endpoint_of(aws, "AWS_ENDPOINT_URL_S3", "s3.endpoint_url");
    const char *style =
        either(setting(aws, "AWS_S3_ADDRESSING_STYLE", "s3.addressing_style"), "auto");
    aws->addressing = strcmp(style, "path") == 0      ? ADDRESS_BY_PATH
                      : strcmp(style, "virtual") == 0 ? ADDRESS_BY_HOST
                                                      : ADDRESS_AUTO;
    if (aws->addressing == ADDRESS_AUTO && strcmp(style, "auto") != 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "S3's addressing style is \"%s\", and must be path, virtual or auto", style);
    if (!is_region(slice_of(aws->region)))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not an AWS region, as eu-west-1 is",
                       aws->region);
    if (*aws->endpoint && !is_endpoint(slice_of(aws->endpoint)))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "S3's endpoint %s is not a plain URL, such as https://s3.example.com:9000",
                       http_origin(aws->endpoint).text);
    return read_authorities(aws, err);
}

bool aws_prepare(struct aws *aws, struct store *s, struct http_client_settings *route,
                 struct err *err)
{
    pthread_mutex_lock(&aws->lock);
    if (!aws->profile && (aws->profile = aws_profile_load(aws->variables, err)) &&
        !read_settings(aws, err)) {
        json_decref(aws->profile);
        aws->profile = NULL;
    }
    bool ok = aws->profile != NULL;
    route->authority_pem = aws->authorities.size ? buf_string(&aws->authorities) : NULL;
    pthread_mutex_unlock(&aws->lock);
    s->url = s->project = "";
    return ok;
}

static struct path amazon_url(const char *service, const char *region)
{
    return path_format("https://%s.%s.amazonaws.com%s", service, region,
                       strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
}

/* A dot in the name would not match the service's certificate. */
static bool is_named_by_host(const struct aws *aws, struct slice bucket)
{
    if (aws->addressing != ADDRESS_AUTO)
        return aws->addressing == ADDRESS_BY_HOST;
    return !*aws->endpoint && bucket.size <= 63 && !memchr(bucket.data, '.', bucket.size) &&
           !memchr(bucket.data, '_', bucket.size);
}

void aws_find_address(struct aws *aws, struct slice bucket, struct aws_address *a)
{
    pthread_mutex_lock(&aws->lock);
    const char *learnt =
        json_string_value(json_object_getn(aws->regions, bucket.data, bucket.size));
    snprintf(a->region, sizeof a->region, "%s", either(learnt, aws->region));
    pthread_mutex_unlock(&aws->lock);

    struct path url =
        *aws->endpoint ? path_format("%s", aws->endpoint) : amazon_url("s3", a->region);
    struct slice rest = slice_of(url.text);
    bool is_secure = slice_take_prefix(&rest, SLICE("https://"));
    slice_take_prefix(&rest, SLICE("http://"));
    a->scheme = is_secure ? "https://" : "http://";
    struct slice host = slice_take_until(&rest, '/');
    slice_take_suffix(&host, slice_of(is_secure ? ":443" : ":80"));
    slice_take_suffix(&rest, SLICE("/"));

    struct slice none = SLICE("");
    struct slice front = is_named_by_host(aws, bucket) ? bucket : none;
    struct slice back = front.size ? none : bucket;
    snprintf(a->host, sizeof a->host, "%.*s%s%.*s", (int)front.size, front.data,
             front.size ? "." : "", (int)host.size, host.data);
    snprintf(a->root, sizeof a->root, "%s%.*s%s%.*s", rest.size ? "/" : "", (int)rest.size,
             rest.data, back.size ? "/" : "", (int)back.size, back.data);
}

bool aws_learn_region(struct aws *aws, struct slice bucket, struct slice region)
{
    if (!is_region(region))
        return false;
    pthread_mutex_lock(&aws->lock);
    json_object_setn_new(aws->regions, bucket.data, bucket.size, json_of_slice(region));
    pthread_mutex_unlock(&aws->lock);
    return true;
}

int64_t aws_time_us(const struct aws *aws)
{
    return timestamp_now() + aws->clock_offset_us;
}

void aws_learn_time(struct aws *aws, int64_t time_us)
{
    aws->clock_offset_us = time_us - timestamp_now();
}

/* The profile is read again, as tools write fresh session keys into it. */
static bool renew(struct aws *aws, const struct store *s, struct err *err)
{
    struct path amazon = amazon_url("sts", aws->region);
    json_t *profile = aws_profile_load(aws->variables, err);
    struct aws_credential_source source = {
        aws->variables, profile,
        either(endpoint_of(aws, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"), amazon.text)};
    bool ok = profile && aws_credentials_find(&source, s, &aws->credentials, err);
    json_decref(profile);
    int64_t expiry = aws->credentials.expiry_us, life = expiry - aws_time_us(aws);
    if (ok)
        aws->renewal_time_us = expiry ? expiry - CLAMP(life / 2, 0, RENEWAL_MARGIN_US) : INT64_MAX;
    return ok;
}

bool aws_get_credentials(struct aws *aws, const struct store *s, struct aws_credentials *out,
                         struct err *err)
{
    pthread_mutex_lock(&aws->renewal);
    bool ok = aws_time_us(aws) < aws->renewal_time_us || renew(aws, s, err);
    *out = aws->credentials;
    pthread_mutex_unlock(&aws->renewal);
    return ok;
}

void aws_forget_credentials(struct aws *aws, const struct aws_credentials *refused)
{
    pthread_mutex_lock(&aws->renewal);
    if (strcmp(refused->key_id, aws->credentials.key_id) == 0 &&
        strcmp(refused->token, aws->credentials.token) == 0)
        aws->renewal_time_us = 0;
    pthread_mutex_unlock(&aws->renewal);
}

bool aws_checks_downloads(const struct aws *aws)
{
    const char *wish =
        setting(aws, "AWS_RESPONSE_CHECKSUM_VALIDATION", "response_checksum_validation");
    return !slice_is_word(slice_of(wish), "when_required");
}
