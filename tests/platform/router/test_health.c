/* Probes, warm-up, draining and replicas that die. Also under ThreadSanitizer. */
#include "support/router_rig.h"
#include "support/test.h"

#define ONE "{\"instances\": [1]}"

#define wait_for_health(rig, replica, wanted)                                                      \
    wait_until(router_rig_health(rig, replica).health == (wanted))

static void what_is_published_before_the_gateway_starts_is_served(void **state)
{
    struct router_rig *rig = *state;
    rig_stop_gateway(&rig->net);
    json_t *warm_up = json_pack("[{s[s]}]", "instances", "bad");
    rig->models[0].warm_up = warm_up;
    rig->replicas[0].was_ready = true;
    router_rig_publish(rig);
    json_decref(warm_up);
    struct client early = router_rig_send(rig, RIG_PREDICT, ONE);
    router_rig_listen(rig);
    router_rig_expect(early, 200, "[1]");
}

static void a_replica_gets_traffic_only_once_it_is_up_and_warm(void **state)
{
    struct router_rig *rig = *state;
    json_t *warm_up = json_pack("[{s[i]}, {s[i]}]", "instances", 1, "instances", 2);
    rig->models[0].warm_up = warm_up;
    fake_replica_kill(&rig->fakes[0]);
    router_rig_publish(rig);
    struct client held = router_rig_send(rig, RIG_PREDICT, ONE);
    wait_until(strstr(router_rig_health(rig, 0).detail, "cannot connect"));

    rig->fakes[0].is_sick = rig->fakes[0].is_stuck = true;
    fake_replica_start(&rig->fakes[0]);
    wait_until(strstr(router_rig_health(rig, 0).detail, "503: feeling so-so"));
    rig->fakes[0].is_sick = false;
    wait_until(rig->fakes[0].calls == 1 && router_rig_traffic(rig, 0).waiting == 1);
    assert_int_equal(router_rig_health(rig, 0).health, HEALTH_STARTING);
    rig->fakes[0].is_stuck = false;
    router_rig_expect(held, 200, "[1]");
    assert_int_equal(rig->fakes[0].calls, 3);
    assert_int_equal(router_rig_traffic(rig, 0).answered, 1);
    json_decref(warm_up);
}

static void a_failed_warm_up_rejects_the_replica(void **state)
{
    struct router_rig *rig = *state;
    json_t *refused = json_pack("[{s[i]}, {s[s]}]", "instances", 1, "instances", "bad");
    json_t *fatal = json_pack("[{s[s]}]", "instances", "poison");
    rig->models[0].warm_up = refused;
    rig->models[1].warm_up = fatal;
    router_rig_publish(rig);
    wait_for_health(rig, 0, HEALTH_REJECTED);
    assert_string_equal(router_rig_health(rig, 0).detail,
                        "warm-up request 2 failed: the model answered 400: instances[0] is bad");
    wait_for_health(rig, 2, HEALTH_REJECTED);
    json_decref(refused);
    json_decref(fatal);
}

static void failed_probes_stop_traffic_until_one_passes(void **state)
{
    struct router_rig *rig = *state;
    rig->models[0].tuning = (struct router_tuning){.probe_period_ms = 2, .probe_failures = 3};
    rig->models[0].replica_count = 2;
    router_rig_serve(rig);
    rig->fakes[0].is_sick = true;
    wait_for_health(rig, 0, HEALTH_FAILING);
    for (int i = 0; i < 4; i++)
        router_rig_predict(rig, ONE, 200, "[1]");
    assert_int_equal(rig->fakes[0].calls, 0);
    rig->fakes[0].is_sick = false;
    wait_for_health(rig, 0, HEALTH_READY);
    for (int i = 0; i < 4; i++)
        router_rig_predict(rig, ONE, 200, "[1]");
    assert_int_equal(rig->fakes[0].calls, 2);
}

static void a_request_on_a_killed_replica_goes_to_another(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    rig->fakes[0].is_stuck = true;
    struct client c = router_rig_send(rig, RIG_PREDICT, ONE);
    wait_until(rig->fakes[0].calls == 1);
    rig->models[0].replica_count = 2;
    router_rig_publish(rig);
    fake_replica_kill(&rig->fakes[0]);
    router_rig_expect(c, 200, "[1]");
    assert_int_equal(router_rig_health(rig, 0).health, HEALTH_FAILING);
    struct model_traffic traffic = router_rig_traffic(rig, 0);
    require(traffic.retried == 1 && traffic.answered == 1 && traffic.failed == 0);
}

static void an_answer_that_is_cut_short_is_not_passed_on(void **state)
{
    struct router_rig *rig = *state;
    rig->models[0].replica_count = 2;
    router_rig_serve(rig);
    rig->fakes[0].script = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
    for (int i = 0; i < 2; i++)
        router_rig_expect(router_rig_send(rig, RIG_RAW_PREDICT, "whole"), 200, "whole");
    require(rig->fakes[0].calls > 0);
}

static void a_request_that_ends_replicas_does_not_go_round_for_ever(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    router_rig_predict(rig, "{\"instances\": [\"poison\"]}", 502, "3 times a replica ended");
    router_rig_predict(rig, ONE, 200, "[1]");
}

static void a_request_fails_at_its_third_loss_and_takes_no_other_along(void **state)
{
    struct router_rig *rig = *state;
    struct fake_replica *fake = &rig->fakes[0];
    router_rig_serve(rig);
    fake->is_stuck = true;
    struct client clients[] = {router_rig_send(rig, RIG_PREDICT, ONE),
                               router_rig_send(rig, RIG_PREDICT, ONE)};
    static const unsigned calls[] = {2, 4, 5};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        wait_until(fake->calls >= calls[i]);
        fake_replica_kill(fake);
        wait_until(router_rig_traffic(rig, 0).in_flight == 0);
        fake_replica_start(fake);
    }
    fake->is_stuck = false;
    unsigned statuses = 0;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        statuses += client_answer(&clients[i]).status;
        client_close(&clients[i]);
    }
    assert_int_equal(statuses, 200 + 502);
}

static void a_replica_that_hangs_gives_a_timeout(void **state)
{
    struct router_rig *rig = *state;
    rig->models[0].tuning.timeout_ms = 20;
    router_rig_serve(rig);
    rig->fakes[0].is_stuck = true;
    router_rig_predict(rig, ONE, 504, "deployed model 1: it did not answer within 0.02 s");
}

static void a_leaving_replica_finishes_what_it_has(void **state)
{
    struct router_rig *rig = *state;
    router_rig_serve(rig);
    rig->fakes[0].is_stuck = true;
    struct client c = router_rig_send(rig, RIG_PREDICT, ONE);
    wait_until(rig->fakes[0].calls == 1);
    rig->replicas[0].is_leaving = true;
    rig->models[0].replica_count = 2;
    router_rig_publish(rig);
    for (int i = 0; i < 3; i++)
        router_rig_predict(rig, ONE, 200, "[1]");
    assert_int_equal(router_rig_health(rig, 0).health, HEALTH_DRAINING);
    unsigned notices = rig->notices;
    rig->fakes[0].is_stuck = false;
    router_rig_expect(c, 200, "[1]");
    wait_until(rig->notices > notices && router_rig_health(rig, 0).health == HEALTH_DRAINED);
    assert_int_equal(rig->fakes[0].calls, 1);
}

static void a_link_in_the_place_of_a_socket_is_not_followed(void **state)
{
    struct router_rig *rig = *state;
    fake_replica_kill(&rig->fakes[0]);
    require(symlink(rig->fakes[1].socket.text, rig->fakes[0].socket.text) == 0);
    router_rig_publish(rig);
    wait_until(strstr(router_rig_health(rig, 0).detail, "cannot connect"));
    assert_int_equal(rig->fakes[1].connections, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROUTER_TEST(what_is_published_before_the_gateway_starts_is_served),
        ROUTER_TEST(a_replica_gets_traffic_only_once_it_is_up_and_warm),
        ROUTER_TEST(a_failed_warm_up_rejects_the_replica),
        ROUTER_TEST(failed_probes_stop_traffic_until_one_passes),
        ROUTER_TEST(a_request_on_a_killed_replica_goes_to_another),
        ROUTER_TEST(an_answer_that_is_cut_short_is_not_passed_on),
        ROUTER_TEST(a_request_that_ends_replicas_does_not_go_round_for_ever),
        ROUTER_TEST(a_request_fails_at_its_third_loss_and_takes_no_other_along),
        ROUTER_TEST(a_replica_that_hangs_gives_a_timeout),
        ROUTER_TEST(a_leaving_replica_finishes_what_it_has),
        ROUTER_TEST(a_link_in_the_place_of_a_socket_is_not_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
