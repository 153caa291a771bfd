#include "platform/executor/remote/ticket.h"

#include <openssl/hmac.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/entropy.h"
#include "base/file.h"
#include "base/number.h"

#define TICKET_FORMAT "trainyard-ticket 1 "
#define KEY_FORMAT "trainyard-outpost-key 1\n"
#define KEY_BYTES 32
#define MOST_PORTS 1024

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

static bool take_text(struct slice text, const char *characters, char *out, size_t capacity)
{
    if (text.size == 0 || text.size >= capacity)
        return false;
    memcpy(out, text.data, text.size);
    out[text.size] = '\0';
    return strspn(out, characters) == text.size;
}

static bool take_count(struct slice text, unsigned most, unsigned *count)
{
    double value;
    if (!number_parse(text, &value) || value < 1 || value > most)
        return false;
    *count = (unsigned)value;
    return *count == value;
}

static bool take_key(struct slice text, struct link_key *key)
{
    return text.size == sizeof key->text - 1 &&
           take_text(text, "0123456789abcdef", key->text, sizeof key->text);
}

bool host_port_parse(struct slice text, struct host_port *out)
{
    bool is_bracketed = slice_take_prefix(&text, SLICE("["));
    struct slice host = slice_take_until(&text, is_bracketed ? ']' : ':');
    if (is_bracketed && text.size && !slice_take_prefix(&text, SLICE(":")))
        return false;
    return (host.size || text.size) &&
           (!host.size || take_text(host, HOST_CHARACTERS, out->host, sizeof out->host)) &&
           (!text.size || take_count(text, UINT16_MAX, &out->port));
}

struct host_port_text host_port_format(const struct host_port *address)
{
    struct host_port_text out;
    bool is_six = strchr(address->host, ':');
    snprintf(out.text, sizeof out.text, "%s%s%s:%u", is_six ? "[" : "", address->host,
             is_six ? "]" : "", address->port);
    return out;
}

static struct link_key key_of(const unsigned char bytes[KEY_BYTES])
{
    struct link_key key;
    struct buf hex = BUF_WITH_LIMIT(KIB);
    hex_encode(&hex, (struct slice){(const char *)bytes, KEY_BYTES});
    snprintf(key.text, sizeof key.text, "%s", buf_string(&hex));
    buf_fini(&hex);
    return key;
}

/* Its folder is the server's own, so the file's mode does not matter. */
bool link_key_open(const char *path, struct link_key *key, struct err *err)
{
    if (!file_exists(path)) {
        unsigned char bytes[KEY_BYTES];
        entropy_fill(bytes, sizeof bytes);
        *key = key_of(bytes);
        return file_replace(path, slice_of(path_format(KEY_FORMAT "%s\n", key->text).text), err);
    }
    struct buf file = BUF_WITH_LIMIT(KIB);
    bool ok = file_read(path, &file, err);
    struct slice text = buf_slice(&file);
    ok = ok &&
         ((slice_take_prefix(&text, SLICE(KEY_FORMAT)) && take_key(slice_trim(text), key)) ||
          err_set(err, ERR_DATA_LOSS,
                  "%s is damaged; without it the server starts, and running jobs are lost", path));
    buf_fini(&file);
    return ok;
}

struct link_key link_key_derive(const struct link_key *site, const char *gang)
{
    unsigned char bytes[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), site->text, (int)strlen(site->text), (const unsigned char *)gang,
              strlen(gang), bytes, NULL))
        entropy_fill(bytes, sizeof bytes); /* which opens nothing */
    return key_of(bytes);
}

struct ticket_text ticket_format(const struct ticket *t)
{
    struct ticket_text out;
    snprintf(out.text, sizeof out.text, TICKET_FORMAT "%s %u %s %u %s\n", t->server.host,
             t->server.port, t->gang, t->port_count, t->key.text);
    return out;
}

bool ticket_parse(struct slice text, struct ticket *t, struct err *err)
{
    text = slice_trim(text);
    return (slice_take_prefix(&text, SLICE(TICKET_FORMAT)) &&
            take_text(slice_take_until(&text, ' '), HOST_CHARACTERS, t->server.host,
                      sizeof t->server.host) &&
            take_count(slice_take_until(&text, ' '), UINT16_MAX, &t->server.port) &&
            take_text(slice_take_until(&text, ' '), NAME_CHARACTERS, t->gang, sizeof t->gang) &&
            take_count(slice_take_until(&text, ' '), MOST_PORTS, &t->port_count) &&
            take_key(text, &t->key)) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "that is no ticket of this release; the server gives one to each gang");
}
