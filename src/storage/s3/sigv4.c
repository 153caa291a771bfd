#include "storage/s3/sigv4.h"

#include <assert.h>
#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_BYTES 8
#define TEXT_BUF BUF_WITH_LIMIT(256 * KIB)

struct pair {
    struct slice name, value;
};

struct sum {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

static struct sigv4_hash in_hex(struct sum sum)
{
    struct sigv4_hash hash;
    for (size_t i = 0; i < sizeof sum.bytes; i++)
        snprintf(hash.text + 2 * i, 3, "%02x", sum.bytes[i]);
    return hash;
}

struct sigv4_hash sigv4_hash(struct slice bytes)
{
    struct sum sum = {0};
    SHA256((const unsigned char *)bytes.data, bytes.size, sum.bytes);
    return in_hex(sum);
}

static struct sum hmac(const void *key, size_t key_size, struct slice text)
{
    struct sum sum = {0};
    HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)text.data, text.size, sum.bytes,
         NULL);
    return sum;
}

static int compare_pairs(const void *left, const void *right)
{
    struct slice a = ((const struct pair *)left)->name, b = ((const struct pair *)right)->name;
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Splits a list of NAME=VALUE or NAME:VALUE, and sorts it by name. */
static size_t sort_pairs(struct slice list, char between, char within,
                         struct pair pairs[SIGV4_MAX_LINES])
{
    size_t count = 0;
    for (; list.size; count++) {
        assert(count < SIGV4_MAX_LINES);
        struct slice rest = slice_take_until(&list, between);
        pairs[count].name = slice_take_until(&rest, within);
        pairs[count].value = slice_trim(rest);
    }
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    return count;
}

static void add_query(struct buf *canonical, const char *query)
{
    struct pair pairs[SIGV4_MAX_LINES];
    size_t count = sort_pairs(slice_of(query), '&', '=', pairs);
    for (const struct pair *p = pairs; p < pairs + count; p++)
        buf_printf(canonical, "%s%.*s=%.*s", p > pairs ? "&" : "", (int)p->name.size, p->name.data,
                   (int)p->value.size, p->value.data);
}

static void add_headers(struct buf *canonical, struct buf *names, const char *const *lines)
{
    struct buf lowered = TEXT_BUF;
    for (; *lines; lines++) {
        const char *c = *lines;
        for (; *c && *c != ':'; c++)
            buf_add_char(&lowered, (char)tolower((unsigned char)*c));
        for (; *c; c++)
            if (*c != ' ' || c[1] != ' ')
                buf_add_char(&lowered, *c);
        buf_add_char(&lowered, '\n');
    }
    struct pair pairs[SIGV4_MAX_LINES];
    size_t count = sort_pairs(buf_slice(&lowered), '\n', ':', pairs);
    for (const struct pair *p = pairs; p < pairs + count; p++) {
        buf_printf(canonical, "%.*s:%.*s\n", (int)p->name.size, p->name.data, (int)p->value.size,
                   p->value.data);
        buf_printf(names, "%s%.*s", p > pairs ? ";" : "", (int)p->name.size, p->name.data);
    }
    buf_fini(&lowered);
}

/* The key is the secret, chained through each part of the scope. */
static struct sigv4_hash signature_of(const char *secret, struct slice scope, struct slice text)
{
    struct buf first = TEXT_BUF;
    buf_printf(&first, "AWS4%s", secret);
    struct sum key = hmac(first.data, first.size, slice_take_until(&scope, '/'));
    buf_fini(&first);
    while (scope.size)
        key = hmac(key.bytes, sizeof key.bytes, slice_take_until(&scope, '/'));
    return in_hex(hmac(key.bytes, sizeof key.bytes, text));
}

void sigv4_sign(const struct sigv4_request *r, struct buf *out)
{
    struct buf canonical = TEXT_BUF, names = TEXT_BUF, scope = TEXT_BUF, text = TEXT_BUF;
    buf_printf(&canonical, "%s\n%s\n", r->method, r->path);
    add_query(&canonical, r->query);
    buf_add_char(&canonical, '\n');
    add_headers(&canonical, &names, r->headers);
    buf_printf(&canonical, "\n%s\n%s", buf_string(&names), r->payload_hash);

    buf_printf(&scope, "%.*s/%s/s3/aws4_request", DATE_BYTES, r->time, r->region);
    buf_printf(&text, ALGORITHM "\n%s\n%s\n%s", r->time, buf_string(&scope),
               sigv4_hash(buf_slice(&canonical)).text);
    struct sigv4_hash signature = signature_of(r->secret, buf_slice(&scope), buf_slice(&text));
    buf_printf(out, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", r->key_id,
               buf_string(&scope), buf_string(&names), signature.text);
    buf_fini(&canonical);
    buf_fini(&names);
    buf_fini(&scope);
    buf_fini(&text);
}
