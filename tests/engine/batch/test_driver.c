/* The driver of a batch prediction against the built-in server. Also under ThreadSanitizer. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "engine/batch/driver.h"
#include "engine/data/read/cell.h"
#include "engine/serve/server.h"
#include "support/sample_model.h"
#include "support/scratch.h"
#include "support/test.h"

#define ROWS 2500
#define BAD_EVERY 700

static struct {
    struct model *model;
    struct listener listener;
    int stop_fd;
    pthread_t thread;
} server;

static void *serve(void *unused)
{
    struct err err;
    struct server_settings settings = {.threads = 2, .max_request_bytes = 16 * MIB};
    return server_run(server.model, &server.listener, &settings, server.stop_fd, &err) ? &server
                                                                                       : NULL;
}

static int start(void **state)
{
    struct err err;
    struct address address;
    server.model = sample_model_new(ALGORITHM_LINEAR, SAMPLE_REGRESSION, 1);
    server.stop_fd = eventfd(0, EFD_CLOEXEC);
    return !(folder_create(scratch_path("bucket").text, &err) &&
             address_of_path(&address, scratch_path("socket").text, &err) &&
             listener_open(&server.listener, &address, &err) &&
             thread_start(&server.thread, "server", serve, NULL, &err));
}

static int stop(void **state)
{
    void *has_served;
    eventfd_write(server.stop_fd, 1);
    pthread_join(server.thread, &has_served);
    listener_close(&server.listener);
    close(server.stop_fd);
    model_free(server.model);
    return !has_served;
}

static void add_row(struct buf *text, int id, bool is_bad)
{
    buf_printf(text,
               "{\"id\": %d, \"age\": %s, \"city\": \"Rome\", \"pixels\": [1, 2, 3, 4], "
               "\"shop\": \"s1\"}\n",
               id, is_bad ? "[]" : "30");
}

static void drive(const char *output)
{
    struct path root = scratch_path(""), socket = scratch_path("socket");
    struct batch_order order = {
        .inputs = json_pack("[s]", "gs://bucket/rows"),
        .output = output,
        .key_field = "id",
        .batch_size = 37,
        .replicas = json_pack("[ss]", socket.text, socket.text),
        .predict_route = "/predict",
        .health_route = "/health",
        .connections = 2,
        .start_seconds = 60,
        .bucket_root = root.text,
    };
    struct err err;
    assert_ok(batch_drive(&order, &err));
    json_decref(order.inputs);
    json_decref(order.replicas);
}

static struct path shard_path(const char *kind, int number)
{
    return scratch_path(path_format("bucket/out/prediction.%s-%05d-of-00003", kind, number).text);
}

static void assert_every_good_row_is_there_in_order(void)
{
    struct buf all = BUF_WITH_LIMIT(MIB);
    struct err err;
    for (int i = 0; i < 3; i++)
        assert_ok(file_read(shard_path("results", i).text, &all, &err));
    struct slice rest = buf_slice(&all);
    for (int id = 0; id < ROWS; id++)
        if (id % BAD_EVERY)
            assert_true(slice_starts_with(slice_take_until(&rest, '\n'),
                                          slice_of(path_format("{\"key\": %d, ", id).text)));
    assert_int_equal(rest.size, 0);
    buf_fini(&all);
}

static void a_shard_cut_off_between_its_two_files_is_done_again(void **state)
{
    struct buf text = BUF_WITH_LIMIT(MIB), errors = text;
    struct err err;
    for (int id = 0; id < ROWS; id++)
        add_row(&text, id, id % BAD_EVERY == 0);
    scratch_file("bucket/rows", buf_slice(&text));
    drive("gs://bucket/out");
    assert_every_good_row_is_there_in_order();

    require(unlink(shard_path("results", 1).text) == 0);
    assert_ok(file_replace(shard_path("errors", 1).text, SLICE("stale\nstale\n"), &err));
    drive("gs://bucket/out");
    assert_every_good_row_is_there_in_order();
    assert_ok(file_read(shard_path("errors", 1).text, &errors, &err));
    assert_non_null(strstr(buf_string(&errors), "\"key\": 1400}\n"));
    assert_null(strstr(buf_string(&errors), "stale"));
    buf_fini(&text);
    buf_fini(&errors);
}

static void a_line_past_the_limit_fails_alone(void **state)
{
    struct buf text = BUF_WITH_LIMIT(2 * TABLE_MAX_ROW_BYTES), written = text;
    struct err err;
    add_row(&text, 1, false);
    buf_printf(&text, "\"%*s\"\n", (int)TABLE_MAX_ROW_BYTES, "x");
    add_row(&text, 3, false);
    scratch_file("bucket/rows", buf_slice(&text));
    drive("gs://bucket/long");
    assert_ok(file_read(scratch_path("bucket/long/prediction.errors-00000-of-00001").text, &written,
                        &err));
    assert_non_null(strstr(buf_string(&written), "\"line\": 2, "));
    assert_non_null(strstr(buf_string(&written), "longer than 16 MiB"));
    assert_ok(file_read(scratch_path("bucket/long/prediction.results-00000-of-00001").text,
                        &written, &err));
    assert_non_null(strstr(buf_string(&written), "{\"key\": 3, "));
    buf_fini(&text);
    buf_fini(&written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shard_cut_off_between_its_two_files_is_done_again),
        cmocka_unit_test(a_line_past_the_limit_fails_alone),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
