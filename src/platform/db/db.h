/* db.h: the server's SQLite database, and transactions on it.
 *
 *     struct txn *t = db_begin_write(db);
 *     bool ok = add_things(t, err);
 *     return db_end(t, ok, err);
 *
 * Invariants:
 *  1. Once db_end has returned true for a write, the write is on the disk.
 *  2. Writers take turns on one connection. Those that wait at the same time share one commit,
 *     each inside a savepoint, so one's failure undoes only its own work.
 *  3. A reader sees one snapshot of what has been committed, and waits for nobody. A query
 *     that runs past its first 30 seconds fails with DEADLINE_EXCEEDED.
 *  4. The first SQL failure sticks to its transaction: later statements do nothing, queries have
 *     no rows, and db_end reports it. So act on the world only after db_end has returned true.
 *
 * Threads: any but the network loop. A thread holds at most one write transaction, and does
 * nothing slow in it. */
#pragma once
#include "base/json.h"

struct db;
struct txn;

/* Creates the file or migrates it. Refuses one on NFS, or from a newer release. */
MUST_USE struct db *db_open(const char *path, struct err *err);
void db_close(struct db *db); /* accepts NULL; no transaction may be open */

struct txn *db_begin_read(struct db *db); /* never NULL */
struct txn *db_begin_write(struct db *db);
/* Keeps the work if `ok`, and undoes it otherwise. Returns whether it was kept. An SQL failure
 * replaces what `err` holds; a full disk is RESOURCE_EXHAUSTED. */
MUST_USE bool db_end(struct txn *t, bool ok, struct err *err);

/* Fails if a statement has, for a caller that must tell that from a query with no rows. */
MUST_USE bool db_check(struct txn *t, struct err *err);

/* Counts, from now on, the commits that update or delete rows of `table`, so that what was read
 * from it can be kept until then. The count rises before db_end returns, and may rise needlessly.
 */
MUST_USE bool db_watch(struct db *db, const char *table, struct err *err);
uint64_t db_watched_commits(struct db *db); /* for the network loop too */

/* A value for a `?` in a statement. SQLite copies it. */
struct sql_value {
    enum { SQL_NULL, SQL_INT, SQL_TEXT, SQL_BLOB, SQL_JSON } type;
    union {
        int64_t number;
        struct slice bytes;
        const json_t *json;
    };
};

static inline struct sql_value sql_int(int64_t number)
{
    return (struct sql_value){SQL_INT, .number = number};
}

static inline struct sql_value sql_slice(struct slice text)
{
    return (struct sql_value){SQL_TEXT, .bytes = text};
}

static inline struct sql_value sql_text(const char *text) /* may be NULL */
{
    return text ? sql_slice(slice_of(text)) : (struct sql_value){SQL_NULL};
}

static inline struct sql_value sql_blob(struct slice bytes)
{
    return (struct sql_value){SQL_BLOB, .bytes = bytes};
}

static inline struct sql_value sql_json(const json_t *json) /* stored as text; may be NULL */
{
    return (struct sql_value){json ? SQL_JSON : SQL_NULL, .json = json};
}

/* The rows of a query. It needs no closing, and lasts until its transaction ends or the same
 * statement is started again. */
struct cursor {
    struct txn *txn;
    struct sqlite3_stmt *statement;
};

/* `text` is a string literal, which is compiled once, and the rest are its sql_values. */
#define sql_query(t, text, ...) sql_start(t, "" text, true, SQL_VALUES(__VA_ARGS__))
/* Runs a statement to its end, and returns how many rows it changed. */
#define sql_run(t, text, ...) sql_finish(sql_query(t, text, __VA_ARGS__))
#define SQL_VALUES(...)                                                                            \
    (const struct sql_value[]){{SQL_NULL}, __VA_ARGS__} + 1,                                       \
        COUNT_OF(((const struct sql_value[]){{SQL_NULL}, __VA_ARGS__})) - 1

/* For text that is put together at run time, `is_literal` is false. */
struct cursor sql_start(struct txn *t, const char *text, bool is_literal,
                        const struct sql_value *values, size_t count);
int64_t sql_finish(struct cursor c);
int64_t sql_last_id(struct txn *t); /* the rowid of the last INSERT */

bool cursor_next(struct cursor *c); /* moves to the first row, and then to each other */

/* Columns count from 0. Text and bytes last until the cursor moves. NULL reads as 0 or empty. */
int64_t cursor_int(struct cursor *c, int column);
const char *cursor_text(struct cursor *c, int column);
struct slice cursor_bytes(struct cursor *c, int column);
json_t *cursor_new_json(struct cursor *c, int column); /* NULL for NULL */
