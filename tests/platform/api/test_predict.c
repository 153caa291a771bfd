/* Predict and RawPredict over REST, from the socket to a fake replica. Also under ThreadSanitizer.
 */
#include "base/timestamp.h"
#include "platform/access/credentials.h"
#include "platform/access/passes.h"
#include "platform/access/principals.h"
#include "platform/router/request.h"
#include "support/router_rig.h"
#include "support/test.h"

#define ONE "{\"instances\": [1]}"
#define OK_HEAD "HTTP/1.0 200 OK\r\n\r\n"

static void an_answer_names_its_model_and_keeps_long_integers(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    router_rig_predict(rig, "{\"instances\": [9007199254740993, \"é\"], \"labels\": {}}", 200,
                       "{\"predictions\":[9007199254740993,\"é\"],\"deployedModelId\":\"1\","
                       "\"model\":\"models/m\",\"modelDisplayName\":\"A \\\"model\\\"\","
                       "\"modelVersionId\":\"3\"}");
    struct path by_number = path_format("/v1beta1/%s:predict?alt=json", rig->endpoint);
    router_rig_expect(router_rig_send(rig, by_number.text, ONE), 200, "[1]");

    rig->fakes[0].script = OK_HEAD "{\"metadata\": {\"k\": 1}, \"x\": 2, \"predictions\": []}";
    router_rig_predict(rig, ONE, 200, "\"3\",\"metadata\":{\"k\": 1}}");
}

static void raw_bodies_and_statuses_pass_as_they_are(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    struct answer answer =
        router_rig_expect(router_rig_send(rig, RIG_RAW_PREDICT, "a,NaN\n"), 200, "a,NaN\n");
    require(strstr(answer.head, "Content-Type: text/fake\r\n"));
    require(strstr(answer.head, "X-Vertex-AI-Deployed-Model-Id: 1\r\n"));
    require(strstr(answer.head, "X-Vertex-AI-Model: models/m\r\n"));
    require(strstr(answer.head, "X-Vertex-AI-Model-Version-Id: 3\r\n"));
    rig->fakes[0].script = "HTTP/1.0 418 Teapot\r\n\r\nshort and stout";
    router_rig_expect(router_rig_send(rig, RIG_RAW_PREDICT, ""), 418, "short and stout");
}

static void a_bad_body_never_reaches_the_model(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    router_rig_predict(rig, "", 400, "must be a JSON object");
    router_rig_predict(rig, "{\"instances\": []}", 400, "at least one");
    router_rig_predict(rig, "{\"instances\": 1}", 400, "must be one array");
    router_rig_predict(rig, "{\"instance\": [1]}", 400, "did you mean");
    router_rig_predict(rig, "{\"instances\": [NaN]}", 400, "at byte 15");
    router_rig_predict(rig, "{\"instances\": [1]}]", 400, "more text follows");

    struct client c = client_open(&rig->net, WAY_PLAIN, NULL);
    struct path bearer = path_format("Authorization: Bearer %s\r\n", buf_string(&rig->token));
    client_start_post(&c, RIG_PREDICT, ROUTER_MAX_REQUEST_BYTES + 1, bearer.text);
    router_rig_expect(c, 413, "the limit is 10485760 bytes");
    assert_int_equal(rig->fakes[0].calls, 0);
}

static void a_bad_answer_becomes_a_clear_error(void **state)
{
    static const struct {
        const char *script;
        unsigned status;
        const char *words;
    } cases[] = {
        {OK_HEAD "{\"predictions\": [1, [NaN]]}", 502, "predictions[1] holds NaN or Infinity"},
        {OK_HEAD "{\"predictions\": [-Infinity]}", 502, "predictions[0] holds NaN or Infinity"},
        {OK_HEAD "{\"predictions\": [1", 502, "is not JSON"},
        {OK_HEAD "<html>", 502, "only rawPredict"},
        {"SSH-2.0\r\n", 502, "is not an HTTP status line"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n", 502, "larger than the limit"},
        {"HTTP/1.0 500 Oops\r\n\r\n\033[2Jboom", 500, "the model answered 500: \\\\x1b[2Jboom"},
        {"HTTP/1.0 422 No\r\n\r\n{\"detail\": \"no age\"}", 400, "answered 422: no age"},
        {"HTTP/1.0 401 No\r\n\r\n", 400, "FAILED_PRECONDITION"},
        {"HTTP/1.0 302 Away\r\nLocation: /\r\n\r\n", 500, "answered 302"},
    };
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig->fakes[0].script = cases[i].script;
        router_rig_predict(rig, ONE, cases[i].status, cases[i].words);
    }
    assert_int_equal(router_rig_traffic(rig, 0).failed, 8);
    assert_int_equal(router_rig_traffic(rig, 0).bad_requests, 2);
}

static void large_bodies_go_both_ways(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    struct buf instances = BUF_WITH_LIMIT(4 * MIB), body = instances;
    for (int i = 0; i < 3000; i++)
        buf_printf(&instances, "%s\"%01000d\"", i ? "," : "", i);
    buf_printf(&body, "{\"instances\":[%s]}", buf_string(&instances));
    const char *targets[] = {RIG_PREDICT, RIG_RAW_PREDICT};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct answer answer =
            router_rig_expect(router_rig_send(rig, targets[i], buf_string(&body)), 200, "");
        require(slice_take_prefix(&answer.body, SLICE("{\"predictions\":[")));
        require(slice_starts_with(answer.body, buf_slice(&instances)));
    }
    buf_fini(&instances);
    buf_fini(&body);
}

static void an_endpoint_that_cannot_answer_says_why(void **state)
{
    struct router_rig *rig = *state;
    router_rig_predict(rig, ONE, 404, "there is no endpoint");
    rig->model_count = 0;
    router_rig_publish(rig);
    router_rig_predict(rig, ONE, 400, "has no deployed model");
    router_withdraw(rig->router, rig->endpoint);
    router_rig_predict(rig, ONE, 404, "there is no endpoint");
}

struct member_of_demo {
    struct principal user;
    struct project project;
    struct credential credential;
};

/* Adds an editor, whose token the rig then uses. */
static struct member_of_demo sign_in(struct router_rig *rig, const char *name,
                                     int64_t expire_time_us)
{
    struct err err;
    struct member_of_demo m = {.credential.expire_time_us = expire_time_us};
    struct token token;
    struct txn *t = db_begin_write(rig->platform.db);
    require(project_find(t, SLICE("demo"), &m.project));
    assert_ok(principal_add_user(t, name, false, &m.user, &err));
    assert_ok(binding_add(t, &m.user, &m.project, "editor", &err));
    m.credential.principal_id = m.user.id;
    assert_ok(db_end(t, credential_add_token(t, &m.credential, &token, &err), &err));
    buf_clear(&rig->token);
    buf_add(&rig->token, slice_of(token.text));
    return m;
}

static int64_t count_refusals(struct router_rig *rig)
{
    struct err err;
    access_flush(rig->access, rig->platform.db);
    struct txn *t = db_begin_read(rig->platform.db);
    struct cursor c = sql_query(t, "SELECT total(count) FROM audit WHERE is_refusal");
    int64_t count = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    assert_ok(db_end(t, true, &err));
    return count;
}

static void access_ends_with_the_commit_that_takes_it_away(void **state)
{
    struct router_rig *rig = *state;
    struct err err;
    router_rig_serve(rig);
    struct member_of_demo ann = sign_in(rig, "ann", 0);
    router_rig_predict(rig, ONE, 200, "[1]");
    router_rig_expect(
        router_rig_send(rig, "/v1/projects/other/locations/l/endpoints/7:predict", ONE), 403,
        "in project other");
    struct txn *t = db_begin_write(rig->platform.db);
    assert_ok(db_end(t, binding_remove(t, &ann.user, &ann.project, "editor", &err), &err));
    router_rig_predict(rig, ONE, 403, "lacks the permission aiplatform.endpoints.predict");

    struct member_of_demo bob = sign_in(rig, "bob", 0);
    router_rig_predict(rig, ONE, 200, "[1]");
    struct client slow = client_open(&rig->net, WAY_PLAIN, NULL);
    struct path headers = path_format("Authorization: Bearer %s\r\nExpect: 100-continue\r\n",
                                      buf_string(&rig->token));
    client_start_post(&slow, RIG_PREDICT, strlen(ONE), headers.text);
    assert_int_equal(client_answer_head(&slow).status, 100);
    t = db_begin_write(rig->platform.db);
    credential_revoke(t, bob.credential.id);
    assert_ok(db_end(t, true, &err));
    client_send(&slow, SLICE(ONE));
    router_rig_expect(slow, 401, "revoked");
    router_rig_predict(rig, ONE, 401, "revoked");
    assert_int_equal(count_refusals(rig), 4);
}

static void a_pass_ends_with_its_token(void **state)
{
    struct router_rig *rig = *state;
    struct passes *passes = rig->platform.passes;
    struct pass found, pass = {passes_edition(passes), timestamp_now() + 3600 * SECOND_US, 1};
    passes_keep(passes, SLICE("token"), SLICE("demo"), &pass);
    require(passes_find(passes, SLICE("token"), SLICE("demo"), &found));
    require(!passes_find(passes, SLICE("tokend"), SLICE("emo"), &found));
    pass.expire_time_us = timestamp_now();
    passes_keep(passes, SLICE("token"), SLICE("demo"), &pass);
    require(!passes_find(passes, SLICE("token"), SLICE("demo"), &found));

    router_rig_serve(rig);
    struct member_of_demo ann = sign_in(rig, "ann", pass.expire_time_us + 3600 * SECOND_US);
    router_rig_predict(rig, ONE, 200, "[1]");
    require(passes_find(passes, buf_slice(&rig->token), SLICE("demo"), &found));
    assert_int_equal(found.expire_time_us, ann.credential.expire_time_us);
}

static void a_known_token_needs_no_database(void **state)
{
    struct router_rig *rig = *state;
    struct err err;
    router_rig_serve(rig);
    router_rig_predict(rig, ONE, 200, "[1]");
    struct txn *t = db_begin_write(rig->platform.db);
    sql_run(t, "ALTER TABLE credentials RENAME TO hidden");
    assert_ok(db_end(t, true, &err));
    router_rig_predict(rig, ONE, 200, "[1]");
    router_rig_expect(router_rig_send(rig, "/v1/projects/demo/locations/l/customJobs", "{}"), 500,
                      "no such table");
}

static void a_web_page_is_refused_even_with_a_known_token(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    router_rig_predict(rig, ONE, 200, "[1]");
    struct client c = client_open(&rig->net, WAY_PLAIN, NULL);
    struct path headers = path_format(
        "Authorization: Bearer %s\r\nOrigin: https://page.example\r\n", buf_string(&rig->token));
    client_start_post(&c, RIG_PREDICT, strlen(ONE), headers.text);
    client_send(&c, SLICE(ONE));
    router_rig_expect(c, 403, "web page");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROUTER_TEST(an_answer_names_its_model_and_keeps_long_integers),
        ROUTER_TEST(raw_bodies_and_statuses_pass_as_they_are),
        ROUTER_TEST(a_bad_body_never_reaches_the_model),
        ROUTER_TEST(a_bad_answer_becomes_a_clear_error),
        ROUTER_TEST(large_bodies_go_both_ways),
        ROUTER_TEST(an_endpoint_that_cannot_answer_says_why),
        ROUTER_TEST(access_ends_with_the_commit_that_takes_it_away),
        ROUTER_TEST(a_pass_ends_with_its_token),
        ROUTER_TEST(a_known_token_needs_no_database),
        ROUTER_TEST(a_web_page_is_refused_even_with_a_known_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
