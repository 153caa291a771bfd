/* Filters, from their text to rows. One that is accepted must run as SQL, and must select exactly
 * the rows that its negation does not. */
#include <assert.h>

#include "base/mem.h"
#include "platform/api/rpc/selectors.h"
#include "platform/db/logs.h"
#include "platform/db/logs_search.h"
#include "platform/db/resources.h"
#include "support/scratch.h"

#define ROWS 3
#define REFUSED (-1)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const documents[ROWS] = {
    "{}",
    "{\"displayName\": \"a\", \"labels\": {\"k\": \"v\"}, \"state\": \"JOB_STATE_FAILED\","
    " \"startTime\": \"2024-01-01T00:00:00.000000Z\", \"jobSpec\": {\"scheduling\": {\"timeout\":"
    " \"60s\"}, \"workerPoolSpecs\": [{}, {\"replicaCount\": \"2\", \"containerSpec\": {\"args\":"
    " [\"x\", \"{\"], \"env\": [{\"name\": \"A\"}]}}]}, \"error\": {\"code\": 3, \"details\":"
    " [{\"a\": \"b\"}]}, \"webAccessUris\": {\"a\": \"b\"}}",
    "{\"displayName\": \"é*\", \"metadata\": {\"a\": [1, \"\\u0000\", true, null, {\"b\": 1.5}]}}",
};

static struct project project;

static struct db *open_sample(void)
{
    struct err err;
    struct db *db = db_open(scratch_path("db").text, &err);
    struct txn *t = db_begin_write(db);
    bool ok = project_ensure(t, SLICE("demo"), &project, &err);
    for (int i = 0; i < ROWS; i++) {
        json_t *document = json_loads(documents[i], JSON_ALLOW_NUL, NULL);
        json_object_set_new(document, "name", json_sprintf("projects/1/locations/x/things/%d", i));
        ok = ok && resource_insert(t, document, &err);
        json_decref(document);
        logs_add(t,
                 &(struct log_line){project.number, i ? "1" : "2", "service", i,
                                    i ? SEVERITY_ERROR : SEVERITY_DEFAULT, slice_of(documents[i])});
    }
    ok = db_end(t, ok, &err);
    assert(ok);
    return db;
}

/* How many rows the filter selects, among messages of a type or, without one, among log lines. */
static int count_rows(struct db *db, const char *type_name, const char *text)
{
    struct err err;
    struct arena arena = {0};
    struct page page = {0};
    struct filter *filter;
    struct txn *t = db_begin_read(db);
    bool ok;
    if (type_name) {
        ok = selectors_parse(&arena, message_type_find(slice_of(type_name)), NULL, text, &filter,
                             &err) &&
             resource_list(t,
                           &(struct listing){"projects/1/locations/-/things", .filter = filter,
                                             .max_count = ROWS, .max_bytes = MIB},
                           &page, &err);
    } else {
        struct log_search search = {&project, 1, text, .max_count = ROWS, .max_bytes = MIB};
        ok = logs_search(t, &search, &page, &err);
    }
    ok = db_end(t, ok, &err);
    assert(ok || (err.code == ERR_INVALID_ARGUMENT && strstr(err.message, "the filter")));
    int count = ok ? (int)json_array_size(page.items) : REFUSED;
    page_fini(&page);
    arena_fini(&arena);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const types[] = {"google.cloud.aiplatform.v1.CustomJob",
                                        "google.cloud.aiplatform.v1.Dataset", NULL};
    static struct db *db;
    db = db ? db : open_sample();
    char *text = strndup((const char *)data, size);
    struct buf negation = BUF_WITH_LIMIT(size + 16);
    buf_printf(&negation, "NOT (%s\n)", text);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int count = count_rows(db, types[i], text);
        int others = count == REFUSED ? REFUSED : count_rows(db, types[i], buf_string(&negation));
        assert(others == REFUSED || count + others == ROWS);
    }
    buf_fini(&negation);
    free(text);
    return 0;
}
