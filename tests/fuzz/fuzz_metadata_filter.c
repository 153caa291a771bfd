/* Filters on metadata. One that is accepted must select exactly what its negation does not, though
 * only the first can use an index. */
#include <assert.h>

#include "base/mem.h"
#include "platform/control/metadata/metadata.h"
#include "support/scratch.h"

#define STORE "projects/1/locations/x/metadataStores/default"
#define REFUSED (-1)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const documents[] = {
    "{}",
    "{\"uri\": \"u\", \"schemaTitle\": \"t\", \"state\": \"LIVE\", \"metadata\": {\"a\": 1.5}}",
    "{\"labels\": {\"k\": \"v\"}, \"metadata\": {\"a\": \"1\", \"b\": true, \"c\": {\"a\": 1}}}",
};

static struct db *open_sample(void)
{
    struct err err;
    struct db *db = db_open(scratch_path("db").text, &err);
    struct txn *t = db_begin_write(db);
    metadata_default_store(t, STORE);
    json_decref(metadata_create(t, STORE "/contexts/c", json_object(), &err));
    struct metadata_name name;
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        name = metadata_name(STORE, METADATA_ARTIFACT, NULL);
        json_decref(metadata_create(t, name.text, json_loads(documents[i], 0, NULL), &err));
    }
    bool ok = db_end(t, metadata_add_member(t, STORE "/contexts/c", name.text, &err), &err);
    assert(ok);
    return db;
}

static int count_artifacts(struct db *db, const char *filter)
{
    struct err err;
    struct page page;
    struct metadata_query query = {STORE, METADATA_ARTIFACT, filter};
    struct txn *t = db_begin_read(db);
    bool ok = db_end(t, metadata_list(t, &query, &page, &err), &err);
    assert(ok || (err.code == ERR_INVALID_ARGUMENT && strstr(err.message, "the filter")));
    int count = ok ? (int)json_array_size(page.items) : REFUSED;
    page_fini(&page);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct db *db;
    db = db ? db : open_sample();
    char *text = strndup((const char *)data, size);
    struct buf negation = BUF_WITH_LIMIT(size + 16);
    buf_printf(&negation, "NOT (%s\n)", text);
    int count = count_artifacts(db, text);
    int others = count == REFUSED ? REFUSED : count_artifacts(db, buf_string(&negation));
    assert(others == REFUSED || count + others == COUNT_OF(documents));
    buf_fini(&negation);
    free(text);
    return 0;
}
