#include "platform/bucket/provided.h"

#include "base/timestamp.h"
#include "platform/bucket/folders.h"
#include "platform/db/resources.h"

json_t *provided_bucket(struct txn *t, int64_t project_number, const char *prefix)
{
    struct cursor c = sql_query(t,
                                "SELECT name FROM buckets WHERE project = ?1 AND name > ?2 AND "
                                "name < ?2 || '~' AND NOT is_sealed ORDER BY id LIMIT 1",
                                sql_int(project_number), sql_text(prefix));
    if (cursor_next(&c))
        return json_string(cursor_text(&c, 0));
    json_t *name = json_sprintf("%s%s", prefix, resource_new_id().text);
    sql_run(t, "INSERT INTO buckets VALUES (NULL, ?1, ?2, 1, ?3, ?3, '{}', 0)",
            sql_slice(json_slice(name)), sql_int(project_number), sql_int(timestamp_now()));
    return name;
}

bool provided_bucket_ready(struct buckets *store, const char *name, struct err *err)
{
    struct bucket bucket = {0};
    bool ok = bucket_find(store, name, &bucket, err)
                  ? folders_make_bucket(store, bucket.project.id, name, err)
                  : err->code == ERR_NOT_FOUND;
    bucket_fini(&bucket);
    return ok;
}
