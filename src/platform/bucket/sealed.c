#include "platform/bucket/sealed.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/entropy.h"
#include "base/timestamp.h"
#include "platform/bucket/store.h"

bool buckets_open_sealed(struct buckets *store, const char *root, struct err *err)
{
    store->sealed_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store->sealed_fd >= 0 || err_system(err, "cannot open %s", root);
}

/* The name is random, so that no user can have taken it. */
struct bucket_name bucket_ensure_sealed(struct txn *t, const struct project *project)
{
    struct bucket_name name;
    struct cursor c = sql_query(t, "SELECT name FROM buckets WHERE project = ? AND is_sealed",
                                sql_int(project->number));
    if (cursor_next(&c)) {
        snprintf(name.text, sizeof name.text, "%s", cursor_text(&c, 0));
        return name;
    }
    snprintf(name.text, sizeof name.text, "trainyard-models-%.16s", entropy_text().text);
    sql_run(t, "INSERT INTO buckets VALUES (NULL, ?1, ?2, 1, ?3, ?3, '{}', 1)", sql_text(name.text),
            sql_int(project->number), sql_int(timestamp_now()));
    return name;
}

bool bucket_check_writable(const struct bucket *bucket, struct err *err)
{
    if (bucket->backing && bucket->backing->is_read_only)
        return err_set(err, ERR_PERMISSION_DENIED, "the bucket \"%s\" is a read-only view of %s",
                       bucket->name, bucket->backing->place);
    return !bucket->is_sealed ||
           err_set(err, ERR_PERMISSION_DENIED,
                   "the bucket \"%s\" shows the files of registered models, which never change",
                   bucket->name);
}
