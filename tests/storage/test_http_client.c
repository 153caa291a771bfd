/* What a server says, or fails to say, becomes a clear error, and the token goes nowhere else. */
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "storage/http_client.h"
#include "storage/http_failure.h"
#include "support/mock_server.h"
#include "support/test.h"

#define TOKEN "s3cret-token"

static struct mock_server server, elsewhere;

static int stop_servers(void **state)
{
    mock_fini(&server);
    mock_fini(&elsewhere);
    return 0;
}

static bool ask_at(const char *method, const char *url, double silence_seconds, struct err *err)
{
    struct http_client *client = http_client_new(
        &(struct http_client_settings){TOKEN, .direct = true, .silence_seconds = silence_seconds},
        err);
    require(client);
    json_t *body = strcmp(method, "POST") == 0 ? json_pack("{si}", "n", 1) : NULL;
    json_t *answer = http_client_json(client, method, url, body, err);
    bool ok = answer != NULL;
    json_decref(answer);
    json_decref(body);
    http_client_free(client);
    return ok;
}

static bool ask(const char *method, struct err *err)
{
    return ask_at(method, server.url, 0, err);
}

static void a_request_carries_the_token_and_its_body(void **state)
{
    struct err err;
    MOCK_START(&server, {200, "{}"}, {204});
    assert_ok(ask("POST", &err));
    assert_ok(ask("DELETE", &err));
    require(mock_saw(&server, 0, "Authorization: Bearer " TOKEN "\r\n"));
    require(mock_saw(&server, 0, "Content-Type: application/json\r\n"));
    require(mock_saw(&server, 0, "\r\n\r\n{\"n\":1}"));
    require(mock_saw(&server, 1, "DELETE / "));
}

static void every_shape_of_error_gives_its_status_and_message(void **state)
{
    static const struct {
        struct mock_reply reply;
        enum err_code code;
        const char *words;
    } cases[] = {
        {{400, "{\"error\": {\"status\": \"FAILED_PRECONDITION\", \"message\": \"it runs\"}}"},
         ERR_FAILED_PRECONDITION,
         "it runs"},
        {{404, "{\"error\": {\"code\": 404, \"message\": \"no bucket\"}}"},
         ERR_NOT_FOUND,
         "no bucket"},
        {{401, "{\"error\": \"invalid_grant\", \"error_description\": \"expired\"}"},
         ERR_UNAUTHENTICATED,
         "expired"},
        {{403, "{\"error\": {\"message\": \"" TOKEN " and " TOKEN "!\"}}"},
         ERR_PERMISSION_DENIED,
         "[the token] and [the token]!"},
        {{502, "<html>" TOKEN "</html>"}, ERR_UNAVAILABLE, "answered with the HTTP status 502"},
        {{200, "<html>"}, ERR_UNKNOWN, "is not a JSON object"},
        {{200, "{", .unsent_bytes = 1}, ERR_UNAVAILABLE, "lost the connection to http://127.0.0.1"},
        {{0}, ERR_UNAVAILABLE, "no answer from http://127.0.0.1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        mock_start(&server, &cases[i].reply, 1);
        assert_fails(ask("POST", &err), cases[i].code, cases[i].words);
        assert_null(strstr(err.message, TOKEN));
        mock_stop(&server);
        assert_int_equal(server.request_count, 1); /* since a POST is never repeated */
    }
}

static void a_get_is_retried_only_if_the_failure_may_pass(void **state)
{
    struct err err;
    MOCK_START(&server, {503}, {200, "{}"}, {0}, {200, "{}"}, {404}, {200, "{}"});
    assert_ok(ask("GET", &err));
    assert_ok(ask("GET", &err));
    assert_fails(ask("GET", &err), ERR_NOT_FOUND, "404");
    MOCK_START(&server, {503});
    assert_fails(ask("GET", &err), ERR_INTERNAL, "500");
}

static void a_redirect_is_not_followed(void **state)
{
    char location[64];
    MOCK_START(&elsewhere, {200, "{}"});
    snprintf(location, sizeof location, "Location: %s/\r\n", elsewhere.url);
    MOCK_START(&server, {302, NULL, location}, {307, NULL, location}, {308, NULL, location});
    for (int i = 0; i < 3; i++) {
        struct err err;
        assert_fails(ask("GET", &err), ERR_UNKNOWN, "a redirect, which is not followed");
    }
    mock_stop(&elsewhere);
    assert_int_equal(elsewhere.request_count, 0);
}

static void a_silent_server_is_given_up_on(void **state)
{
    struct err err;
    MOCK_START(&server, {.is_silent = true});
    assert_fails(ask_at("GET", server.url, 0.1, &err), ERR_UNAVAILABLE,
                 "has been silent for 0.1 seconds");
}

static void a_port_where_nothing_listens_is_named(void **state)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0); /* keeps the port ours */
    require(bind(fd, (struct sockaddr *)&address, size) == 0 &&
            getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%u/x?upload_id=" TOKEN, ntohs(address.sin_port));
    struct err err;
    assert_fails(ask_at("POST", url, 0, &err), ERR_UNAVAILABLE,
                 "nothing is listening at http://127.0.0.1:");
    assert_null(strstr(err.message, TOKEN));
    close(fd);
}

static void bad_tokens_and_urls_are_refused(void **state)
{
    struct err err;
    assert_fails(http_client_new(&(struct http_client_settings){"a\r\nX-Forged: 1"}, &err),
                 ERR_INVALID_ARGUMENT, "the token holds");
    assert_fails(ask_at("GET", "file:///absent", 0, &err), ERR_INVALID_ARGUMENT, "http://");
    assert_string_equal(http_origin("https://me:pw@host.invalid:1/a@b?c").text,
                        "https://host.invalid:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_carries_the_token_and_its_body),
        cmocka_unit_test(every_shape_of_error_gives_its_status_and_message),
        cmocka_unit_test(a_get_is_retried_only_if_the_failure_may_pass),
        cmocka_unit_test(a_redirect_is_not_followed),
        cmocka_unit_test(a_silent_server_is_given_up_on),
        cmocka_unit_test(a_port_where_nothing_listens_is_named),
        cmocka_unit_test(bad_tokens_and_urls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, stop_servers);
}
