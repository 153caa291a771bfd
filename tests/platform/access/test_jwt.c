/* JWTs as bearer tokens: a real key, and each way in which a token can be wrong. */
#include "base/timestamp.h"
#include "platform/access/credentials.h"
#include "platform/access/principals.h"
#include "support/scratch.h"
#include "support/signer.h"
#include "support/test.h"

#define ACCOUNT "ci@demo" SERVICE_ACCOUNT_DOMAIN
#define KEY_ID "0123456789abcdef"

static struct db *db;
static struct buf private_pem = {.limit = MIB};
static struct credential key = {.kind = CREDENTIAL_KEY, .note = KEY_ID};

static int set_up(void **state)
{
    struct err err;
    struct project project;
    struct principal account;
    struct buf public_key = BUF_WITH_LIMIT(MIB);
    assert_ok(jwt_make_key(&private_pem, &public_key, &err));
    assert_ok(db = db_open(scratch_path("db").text, &err));
    struct txn *t = db_begin_write(db);
    assert_ok(project_ensure(t, SLICE("demo"), &project, &err));
    assert_ok(principal_add_service_account(t, &project, "ci", &account, &err));
    key.principal_id = account.id;
    assert_ok(db_end(t, credential_add_key(t, &key, buf_slice(&public_key), &err), &err));
    buf_fini(&public_key);
    return 0;
}

static int tear_down(void **state)
{
    db_close(db);
    buf_fini(&private_pem);
    return 0;
}

/* A null among the changes removes that member. */
static json_t *changed(json_t *object, const char *text)
{
    json_t *changes = json_loads(text, 0, NULL), *value;
    const char *name;
    require(changes);
    json_object_foreach(changes, name, value) {
        if (json_is_null(value))
            json_object_del(object, name);
        else
            json_object_set(object, name, value);
    }
    json_decref(changes);
    return object;
}

static struct buf sign(const char *header, const char *claims, int issued_s, int expires_s)
{
    json_int_t now_s = timestamp_now() / SECOND_US;
    json_t *usual = json_pack("{ss ss sI sI ss}", "iss", ACCOUNT, "sub", ACCOUNT, "iat",
                              now_s + issued_s, "exp", now_s + expires_s, "scope",
                              "openid https://www.googleapis.com/auth/cloud-platform");
    return signer_sign(buf_string(&private_pem),
                       changed(json_pack("{ss ss}", "alg", "RS256", "kid", KEY_ID), header),
                       changed(usual, claims));
}

static bool opens(struct slice token, struct err *err)
{
    struct caller caller;
    struct txn *t = db_begin_read(db);
    if (!db_end(t, access_authenticate(t, token, &caller, err), err))
        return false;
    assert_string_equal(caller.name, ACCOUNT);
    assert_int_equal(caller.token_id, key.id);
    require(caller.expire_time_us > timestamp_now());
    return true;
}

static bool opens_once(struct buf token, struct err *err)
{
    bool ok = opens(buf_slice(&token), err);
    buf_fini(&token);
    return ok;
}

static void what_googles_clients_sign_is_accepted(void **state)
{
    static const char *const claims[] = {
        "{}",
        "{\"scope\": null, \"aud\": \"https://aiplatform.googleapis.com/\"}",
        "{\"scope\": null, \"aud\": \"https://logging.googleapis.com:443/google.logging.v2\"}",
        "{\"sub\": null, \"aud\": \"https://oauth2.googleapis.com/token\"}",
        "{\"sub\": null, \"aud\": \"http://127.0.0.1:8470/token\"}",
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        assert_ok(opens_once(sign("{}", claims[i], 0, 3600), &err));
    assert_ok(opens_once(sign("{}", "{}", 120, 3720), &err)); /* a clock that is a little fast */
}

static void a_wrong_header_or_claim_is_refused(void **state)
{
    static const char *const cases[][3] = {
        {"{\"alg\": \"none\"}", "{}", "RS256"},
        {"{\"alg\": \"HS256\"}", "{}", "RS256"},
        {"{\"alg\": null}", "{}", "RS256"},
        {"{\"kid\": null}", "{}", "name its key"},
        {"{\"kid\": \"another\"}", "{}", "does not know the key"},
        {"{\"crit\": [\"b64\"]}", "{}", "extension"},
        {"{}", "{\"iss\": \"admin\", \"sub\": \"admin\"}", "its key's owner"},
        {"{}", "{\"sub\": \"admin\"}", "cannot act for someone else"},
        {"{}", "{\"exp\": null}", "needs \"iat\" and \"exp\""},
        {"{}", "{\"iat\": \"0\"}", "needs \"iat\" and \"exp\""},
        {"{}", "{\"exp\": 1e300}", "an hour at most"},
        {"{}", "{\"nbf\": 1e11}", "not valid yet"},
        {"{}", "{\"scope\": null}", "needs an \"aud\""},
        {"{}", "{\"scope\": \"email\"}", "needs an \"aud\""},
        {"{}", "{\"aud\": \"https://example.com/\"}", "needs an \"aud\""},
        {"{}", "{\"aud\": \"https://example.com/.googleapis.com\"}", "needs an \"aud\""},
        {"{}", "{\"aud\": [\"https://example.com/\"]}", "needs an \"aud\""},
        {"{}", "{\"target_audience\": \"x\", \"aud\": \"https://a.googleapis.com/token\"}",
         "ID token"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(opens_once(sign(cases[i][0], cases[i][1], 0, 3600), &err), ERR_UNAUTHENTICATED,
                     cases[i][2]);
    assert_fails(opens_once(sign("{}", "{}", -3601, -1), &err), ERR_UNAUTHENTICATED, "expired");
    assert_fails(opens_once(sign("{}", "{}", 900, 1000), &err), ERR_UNAUTHENTICATED, "valid yet");
    assert_fails(opens_once(sign("{}", "{}", 0, 7200), &err), ERR_UNAUTHENTICATED, "an hour");
}

static void a_token_that_was_altered_or_cut_short_is_refused(void **state)
{
    struct err err;
    struct buf token = sign("{}", "{}", 0, 3600);
    for (size_t i = 0; i + 1 < token.size; i += 3) { /* the last digit has bits to spare */
        assert_fails(opens((struct slice){token.data, i}, &err), ERR_UNAUTHENTICATED, "");
        char was = token.data[i];
        token.data[i] = was == 'A' ? 'B' : 'A';
        assert_fails(opens(buf_slice(&token), &err), ERR_UNAUTHENTICATED, "");
        token.data[i] = was;
    }
    assert_ok(opens(buf_slice(&token), &err));
    while (token.size <= JWT_MAX_BYTES)
        buf_add_char(&token, 'A');
    assert_fails(opens_once(token, &err), ERR_UNAUTHENTICATED, "longer than");
    assert_fails(opens(SLICE(KEY_ID), &err), ERR_UNAUTHENTICATED, "not one of Trainyard's");
}

static void revoking_the_key_ends_what_it_signed(void **state)
{
    struct err err;
    struct txn *t = db_begin_write(db);
    credential_revoke(t, key.id);
    assert_ok(db_end(t, true, &err));
    assert_fails(opens_once(sign("{}", "{}", 0, 3600), &err), ERR_UNAUTHENTICATED, "revoked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_googles_clients_sign_is_accepted),
        cmocka_unit_test(a_wrong_header_or_claim_is_refused),
        cmocka_unit_test(a_token_that_was_altered_or_cut_short_is_refused),
        cmocka_unit_test(revoking_the_key_ends_what_it_signed),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
