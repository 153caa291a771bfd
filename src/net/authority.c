#include "net/authority.h"

#include <sys/stat.h>

#include "base/encoding.h"
#include "base/entropy.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "net/certificate.h"
#include "net/guard.h"
#include "net/opening.h"

#define MAX_NAMES 100
#define MAX_TEXT_BYTES (128 * KIB)
#define AUTHORITY_DAYS (20 * 365L)

struct authority {
    struct endpoint *names;
    size_t name_count;
    struct identity issuer;
    struct buf pem;
};

bool authority_has_name(const struct authority *a, const char *host)
{
    for (size_t i = 0; i < a->name_count; i++)
        if (strcmp(a->names[i].host, host) == 0)
            return true;
    return false;
}

static bool parse_name(struct slice text, struct endpoint *name)
{
    struct in6_addr ip;
    char bracketed[INET6_ADDRSTRLEN + 2];
    if (ip_parse(text, &ip) && text.data[0] != '[' && memchr(text.data, ':', text.size)) {
        snprintf(bracketed, sizeof bracketed, "[%.*s]", (int)text.size, text.data);
        text = slice_of(bracketed);
    }
    return endpoint_parse(text, 0, name) && name->port == 0;
}

static bool read_names(struct authority *a, const json_t *names, struct err *err)
{
    size_t count = json_array_size(names);
    if (count > MAX_NAMES)
        return err_set(err, ERR_INVALID_ARGUMENT, "a server may have %d names, not %zu", MAX_NAMES,
                       count);
    a->names = NEW_ARRAY(struct endpoint, count + 1);
    for (size_t i = 0; i < count; i++) {
        struct slice text = json_slice(json_array_get(names, i));
        struct endpoint *name = &a->names[a->name_count];
        if (!parse_name(text, name))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "the server's name \"%s\" must be a host name or an IP address, with "
                           "no scheme or port",
                           text_shown(text).text);
        a->name_count += !authority_has_name(a, name->host);
    }
    return true;
}

/* The name as a certificate has it, and whether it is an address. */
static bool name_at(const struct authority *a, size_t index, struct slice *name)
{
    struct in6_addr ip;
    *name = slice_of(a->names[index].host);
    if (slice_take_prefix(name, SLICE("[")))
        name->size--;
    return ip_parse(*name, &ip);
}

static void list_constraints(const struct authority *a, struct buf *out)
{
    static const char whole_v6[] = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff";
    buf_printf(out,
               "critical,permitted;DNS:googleapis.com,permitted;DNS:localhost,"
               "permitted;IP:127.0.0.0/255.0.0.0,permitted;IP:::1/%s",
               whole_v6);
    for (size_t i = 0; i < a->name_count; i++) {
        struct slice name;
        if (name_at(a, i, &name))
            buf_printf(out, ",permitted;IP:%.*s/%s", (int)name.size, name.data,
                       memchr(name.data, ':', name.size) ? whole_v6 : "255.255.255.255");
        else
            buf_printf(out, ",permitted;DNS:%s", name.data);
    }
}

static void list_names(const struct authority *a, enum leaf_kind kind, struct buf *out)
{
    bool with_addresses = kind == LEAF_NAMES_AND_ADDRESSES;
    buf_printf(out, "DNS:*.googleapis.com,DNS:localhost%s",
               with_addresses ? ",IP:127.0.0.1,IP:::1" : "");
    for (size_t i = 0; i < a->name_count; i++) {
        struct slice name;
        bool is_address = name_at(a, i, &name);
        if (with_addresses || !is_address)
            buf_printf(out, ",%s:%.*s", is_address ? "IP" : "DNS", (int)name.size, name.data);
    }
}

bool authority_issue(const struct authority *a, enum leaf_kind kind, struct identity *out,
                     struct err *err)
{
    struct buf names = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    list_names(a, kind, &names);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, buf_string(&names)},
        {0},
    };
    struct identity_request request = {"Trainyard server", LEAF_DAYS, extensions, &a->issuer};
    bool ok = identity_make(out, &request, err);
    buf_fini(&names);
    return ok;
}

static bool make_issuer(struct authority *a, struct err *err)
{
    struct buf constraints = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    list_constraints(a, &constraints);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_name_constraints, buf_string(&constraints)},
        {0},
    };
    char name[64]; /* unlike any other server's, since one client may trust several */
    snprintf(name, sizeof name, "Trainyard authority %.12s", entropy_text().text);
    identity_fini(&a->issuer);
    bool ok = identity_make(&a->issuer,
                            &(struct identity_request){name, AUTHORITY_DAYS, extensions}, err);
    buf_fini(&constraints);
    return ok;
}

/* Why the stored authority will not do, or NULL. */
static const char *find_fault(const struct authority *a)
{
    struct buf names = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    list_names(a, LEAF_NAMES_AND_ADDRESSES, &names);
    bool covers_names = certificate_permits(a->issuer.certificate, buf_string(&names));
    buf_fini(&names);
    if (!covers_names)
        return "did not cover its new names";
    return certificate_outlasts(a->issuer.certificate, LEAF_DAYS) ? NULL : "was about to expire";
}

static bool load_or_make_issuer(struct authority *a, const char *path, struct err *err)
{
    const char *fault = NULL;
    if (identity_load(&a->issuer, path, err)) {
        fault = find_fault(a);
        if (!fault)
            return true;
    } else if (err->code != ERR_NOT_FOUND) {
        if (err->code == ERR_DATA_LOSS)
            err_append(err, "; restore it, or remove it and have every client log in again");
        return false;
    }
    if (!make_issuer(a, err) || !identity_save(&a->issuer, path, err))
        return false;
    if (fault)
        log_warning("the server has a new certificate authority, because the old one %s; clients "
                    "must run `trainyard login` or `trainyard env` again",
                    fault);
    return true;
}

static bool publish(const char *folder, struct slice pem, struct err *err)
{
    struct path path = path_join(folder, "ca.pem");
    struct buf old = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    bool is_same = file_read(path.text, &old, err) && slice_equal(buf_slice(&old), pem);
    buf_fini(&old);
    return is_same || file_replace(path.text, pem, err);
}

static bool prepare(struct authority *a, const char *folder, struct err *err)
{
    if (!folder_create(folder, err))
        return false;
    if (chmod(folder, 0700) != 0)
        return err_system(err, "cannot protect %s", folder);
    if (!load_or_make_issuer(a, path_join(folder, "authority.key").text, err))
        return false;
    certificate_write(&a->pem, a->issuer.certificate);
    return buf_check(&a->pem, "the authority's certificate", err) &&
           publish(folder, slice_of(buf_string(&a->pem)), err);
}

struct authority *authority_open(const char *folder, const json_t *names, struct err *err)
{
    struct authority *a = NEW(struct authority);
    a->pem = BUF_WITH_LIMIT(MAX_TEXT_BYTES);
    if (read_names(a, names, err) && prepare(a, folder, err))
        return a;
    authority_close(a);
    return NULL;
}

void authority_close(struct authority *a)
{
    if (!a)
        return;
    identity_fini(&a->issuer);
    buf_fini(&a->pem);
    free(a->names);
    free(a);
}

const char *authority_pem(const struct authority *a)
{
    return a->pem.data;
}

bool authority_fingerprint(struct slice pem, struct fingerprint *out, struct err *err)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    X509 *certificate = certificate_parse(pem);
    bool ok = certificate && X509_digest(certificate, EVP_sha256(), digest, &size);
    X509_free(certificate);
    if (!ok)
        return err_set(err, ERR_INVALID_ARGUMENT, "it is not a certificate in PEM");
    struct buf hex = BUF_WITH_LIMIT(sizeof out->text);
    hex_encode(&hex, (struct slice){(const char *)digest, size});
    snprintf(out->text, sizeof out->text, "sha256:%s", buf_string(&hex));
    buf_fini(&hex);
    return true;
}
