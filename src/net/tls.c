#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/log.h"
#include "base/mem.h"
#include "net/certificate.h"
#include "net/guard.h"

#define READ_AHEAD_BYTES (64 * KIB)
#define RENEWAL_DAYS 30L

/* All but the site's are made for the first client that needs them, to keep the start short. */
struct tls {
    const struct authority *authority;
    SSL_CTX *greeter; /* reads the client's hello, and hands it to one of the others */
    SSL_CTX *own[LEAF_KINDS];
    SSL_CTX *site; /* may be NULL */
};

/* gRPC clients offer h2 alone. Those that offer both send REST, which moves bulk faster without
 * h2's flow control. */
static int choose_protocol(SSL *session, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *context)
{
    static const unsigned char preferred[] = "\x08http/1.1\x02h2";
    int outcome = SSL_select_next_proto((unsigned char **)chosen, chosen_size, preferred,
                                        sizeof preferred - 1, offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static int no_passphrase(char *passphrase, int size, int is_writing, void *context)
{
    return -1; /* or OpenSSL would ask for one on the terminal */
}

static SSL_CTX *new_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF); /* HTTP marks its own ends */
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF); /* Google's clients never resume */
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static bool cannot_use(const char *what, const char *path, struct err *err)
{
    unsigned long cause = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(cause) ? strerror(ERR_GET_REASON(cause)) : ERR_reason_error_string(cause);
    ERR_clear_error();
    return err_set(err, ERR_INVALID_ARGUMENT, "cannot use %s as %s: %s", path, what,
                   reason ? reason : "it is not understood");
}

static bool load_site(struct tls *tls, const char *certificate_file, const char *key_file,
                      struct err *err)
{
    if (!certificate_file || !key_file)
        return err_set(err, ERR_INVALID_ARGUMENT, "TLS needs both a certificate and its key");
    tls->site = new_context();
    if (!tls->site || SSL_CTX_use_certificate_chain_file(tls->site, certificate_file) != 1)
        return cannot_use("a certificate in PEM", certificate_file, err);
    if (SSL_CTX_use_PrivateKey_file(tls->site, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls->site) != 1)
        return cannot_use("the certificate's key, in PEM with no passphrase", key_file, err);
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(tls->site))) < 0)
        log_warning("the certificate in %s has expired", certificate_file);
    return true;
}

struct tls *tls_open(const struct gateway_settings *settings, struct err *err)
{
    struct tls *tls = NEW(struct tls);
    tls->authority = settings->authority;
    if ((!settings->certificate_file && !settings->key_file) ||
        load_site(tls, settings->certificate_file, settings->key_file, err))
        return tls;
    tls_close(tls);
    return NULL;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->greeter);
    for (size_t i = 0; i < LEAF_KINDS; i++)
        SSL_CTX_free(tls->own[i]);
    SSL_CTX_free(tls->site);
    free(tls);
}

static SSL_CTX *own_context(struct tls *tls, enum leaf_kind kind)
{
    SSL_CTX **current = &tls->own[kind];
    if (*current && certificate_outlasts(SSL_CTX_get0_certificate(*current), RENEWAL_DAYS))
        return *current;
    struct identity leaf;
    struct err err;
    SSL_CTX_free(*current);
    *current = NULL;
    if (!authority_issue(tls->authority, kind, &leaf, &err)) {
        log_error("%s", err.message);
        return NULL;
    }
    SSL_CTX *context = new_context();
    if (context && SSL_CTX_use_cert_and_key(context, leaf.certificate, leaf.key, NULL, 1) == 1)
        *current = context;
    else
        SSL_CTX_free(context);
    identity_fini(&leaf);
    return *current;
}

/* Empty for a client that dialled an address (RFC 6066, section 3). */
static struct slice requested_name(SSL *session)
{
    const size_t header_bytes = 5; /* the list's size, then the type and size of its one name */
    const unsigned char *bytes;
    size_t size;
    if (SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &bytes, &size) != 1 ||
        size <= header_bytes)
        return SLICE("");
    return slice_from((struct slice){(const char *)bytes, size}, header_bytes);
}

static SSL_CTX *choose_context(struct tls *tls, SSL *session)
{
    struct slice name = requested_name(session);
    struct in6_addr ip;
    if (name.size == 0 || ip_parse(name, &ip))
        return own_context(tls, LEAF_NAMES_AND_ADDRESSES);
    SSL_CTX *site = SSL_get_app_data(session);
    if (site && X509_check_host(SSL_CTX_get0_certificate(site), name.data, name.size, 0, NULL) == 1)
        return site;
    return own_context(tls, LEAF_NAMES);
}

static int on_hello(SSL *session, int *alert, void *tls)
{
    SSL_CTX *context = choose_context(tls, session);
    *alert = SSL_AD_INTERNAL_ERROR;
    return context && SSL_set_SSL_CTX(session, context) ? SSL_CLIENT_HELLO_SUCCESS
                                                        : SSL_CLIENT_HELLO_ERROR;
}

SSL *tls_accept(struct tls *tls, int fd, bool is_direct)
{
    if (!tls->greeter && (tls->greeter = new_context()))
        SSL_CTX_set_client_hello_cb(tls->greeter, on_hello, tls);
    SSL *session = tls->greeter ? SSL_new(tls->greeter) : NULL;
    bool ok = session && SSL_set_fd(session, fd) == 1 &&
              SSL_set_app_data(session, is_direct ? tls->site : NULL) == 1;
    ERR_clear_error();
    if (ok)
        return session;
    SSL_free(session);
    return NULL;
}

bool tls_chose_http2(const SSL *session)
{
    const unsigned char *name;
    unsigned size;
    SSL_get0_alpn_selected(session, &name, &size);
    return slice_equal((struct slice){(const char *)name, size}, SLICE("h2"));
}
