#include "platform/control/metadata/query.h"

#include "base/file.h"
#include "base/text.h"
#include "platform/control/metadata/nodes.h"
#include "platform/db/filter_sql.h"
#include "platform/schema/schema.h"

#define FEW 10000 /* candidates that are quicker to test and sort than a large store is to walk */

#define KEY_OF_NAME "(SELECT create_time FROM resources WHERE name = ?)"
#define FROM_ROW " FROM resources WHERE resources.create_time = l.create_time)"
#define IS_MEMBER                                                                                  \
    "EXISTS (SELECT 1 FROM metadata_members WHERE member = l.create_time AND context "             \
    "= " KEY_OF_NAME ")"
#define IS_PARENT                                                                                  \
    "EXISTS (SELECT 1 FROM metadata_members WHERE context = l.create_time AND kind = 1 AND "       \
    "member = " KEY_OF_NAME ")"
#define MEMBERS "SELECT member AS id FROM metadata_members WHERE kind = ?2 AND context = "
#define NAMED "(SELECT create_time FROM resources WHERE name = ?3)"
#define NODES "SELECT id FROM metadata_nodes WHERE store = ?1 AND kind = ?2 AND "
#define PROPERTY(types)                                                                            \
    "(SELECT json_extract(document, path) FROM resources, (SELECT ? AS path) WHERE "               \
    "resources.create_time = l.create_time AND json_type(document, path) IN (" types "))"

_Static_assert(METADATA_CONTEXT == 1, "IS_PARENT has the number");

enum {
    ARTIFACTS = 1 << METADATA_ARTIFACT,
    CONTEXTS = 1 << METADATA_CONTEXT,
    EXECUTIONS = 1 << METADATA_EXECUTION,
    ALL = ARTIFACTS | CONTEXTS | EXECUTIONS,
};

static const struct attribute {
    const char *name, *json_name;
    unsigned kinds;
    enum { COLUMN, TEXT, NAME, EDGE } form;
    const char *sql;
    const char *finder; /* the nodes that pass: ?1 is the store, ?2 the kind and ?3 the value */
} attributes[] = {
    {"name", "name", ALL, NAME, "(SELECT name" FROM_ROW, "SELECT " NAMED " AS id"},
    {"display_name", "displayName", ALL, COLUMN},
    {"create_time", "createTime", ALL, COLUMN},
    {"update_time", "updateTime", ALL, COLUMN},
    {"state", "state", ARTIFACTS | EXECUTIONS, COLUMN},
    {"schema_title", "schemaTitle", ALL, TEXT,
     "(SELECT schema_title FROM metadata_nodes WHERE id = l.create_time)",
     NODES "schema_title = ?3"},
    {"schema_version", "schemaVersion", ALL, TEXT,
     "(SELECT coalesce(json_extract(document, '$.schemaVersion'), '')" FROM_ROW},
    {"description", "description", ALL, TEXT,
     "(SELECT coalesce(json_extract(document, '$.description'), '')" FROM_ROW},
    {"uri", "uri", ARTIFACTS, TEXT, "(SELECT uri FROM metadata_nodes WHERE id = l.create_time)",
     NODES "uri = ?3 AND uri <> ''"},
    {"in_context", "in_context", ARTIFACTS | EXECUTIONS, EDGE, IS_MEMBER, MEMBERS NAMED},
    {"parent_contexts", "parentContexts", CONTEXTS, EDGE, IS_MEMBER, MEMBERS NAMED},
    {"child_contexts", "childContexts", CONTEXTS, EDGE, IS_PARENT,
     "SELECT context AS id FROM metadata_members WHERE member = " NAMED},
};

static const struct property_type {
    const char *name;
    enum filter_type type;
    const char *sql;
} property_types[] = {
    {"number_value", FILTER_NUMBER, PROPERTY("'integer', 'real'")},
    {"string_value", FILTER_TEXT, PROPERTY("'text'")},
    {"bool_value", FILTER_BOOLEAN, PROPERTY("'true', 'false'")},
};

struct scope {
    struct txn *txn;
    enum metadata_kind kind;
    int64_t store;
};

static const struct attribute *find_attribute(enum metadata_kind kind, const char *name)
{
    for (const struct attribute *a = attributes; a < attributes + COUNT_OF(attributes); a++)
        if (a->kinds & (1u << kind) && (!strcmp(a->name, name) || !strcmp(a->json_name, name)))
            return a;
    return NULL;
}

static bool refuse_field(enum metadata_kind kind, const char *name, struct err *err)
{
    err_format(err, ERR_INVALID_ARGUMENT, "%s cannot be filtered by \"%s\"; use ",
               node_collection(kind), text_shown(slice_of(name)).text);
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (attributes[i].kinds & (1u << kind))
            err_append(err, "%s, ", attributes[i].name);
    err_append(err, "labels.KEY or metadata.KEY.TYPE");
    return false;
}

/* The value that is numbered 0 is stored as nothing. */
static bool name_state(enum metadata_kind kind, struct filter *test, struct err *err)
{
    const struct message_field *field =
        message_field_find(message_type_find(kind == METADATA_ARTIFACT
                                                 ? SLICE("google.cloud.aiplatform.v1.Artifact")
                                                 : SLICE("google.cloud.aiplatform.v1.Execution")),
                           SLICE("state"));
    const char *name = message_field_enum_name(field, slice_of(test->value));
    if (!name)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a state, such as %s",
                       text_shown(slice_of(test->value)).text,
                       message_field_enum_name(field, SLICE("2")));
    test->value = name == message_field_enum_name(field, SLICE("0")) ? "" : name;
    return true;
}

static bool resolve_attribute(const struct scope *scope, const struct attribute *a,
                              struct arena *arena, struct filter *test, struct err *err)
{
    test->field =
        a->sql ? (struct filter_field){FILTER_TEXT, a->sql} : listing_column(a->json_name);
    if (test->field.type == FILTER_ENUM && test->comparator != IS_SET)
        return name_state(scope->kind, test, err);
    if ((a->form == NAME && !test->pattern) || a->form == EDGE)
        test->value =
            arena_copy(arena, slice_of(node_stored_name(scope->txn, test->value).text)).data;
    if (a->form != EDGE)
        return true;
    if ((test->comparator != HAS && test->comparator != IS_EQUAL) ||
        !strstr(test->value, "/contexts/"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "%s takes a context's whole name: \"projects/.../contexts/ID\"", a->name);
    test->field = (struct filter_field){FILTER_BOOLEAN, a->sql, test->value};
    test->value = "true";
    return true;
}

static bool is_plain_key(const char *key) /* SQLite's paths have no escapes */
{
    for (; *key; key++)
        if (*key == '"' || *key == '\\' || (unsigned char)*key < ' ')
            return false;
    return true;
}

/* metadata.KEY.TYPE, with more keys for what lies deeper. */
static bool resolve_property(struct arena *arena, struct filter *test, struct err *err)
{
    const struct property_type *type = NULL;
    for (size_t i = 0; test->path_size > 2 && i < COUNT_OF(property_types); i++)
        if (strcmp(test->path[test->path_size - 1], property_types[i].name) == 0)
            type = &property_types[i];
    if (!type && (test->comparator != IS_SET || test->path_size < 2))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "write metadata.KEY.number_value, .string_value or .bool_value");
    struct buf path = BUF_WITH_LIMIT(2 * FILTER_MAX_BYTES);
    buf_printf(&path, "$.metadata");
    bool is_plain = true;
    for (size_t i = 1; i < test->path_size - (type != NULL); i++) {
        is_plain = is_plain && is_plain_key(test->path[i]);
        if (i == 1 || strcmp(test->path[i], "struct_value") != 0)
            buf_printf(&path, ".\"%s\"", test->path[i]);
    }
    test->field =
        (struct filter_field){type ? type->type : FILTER_OPAQUE,
                              type ? type->sql : "(SELECT json_type(document, ?)" FROM_ROW,
                              arena_copy(arena, buf_slice(&path)).data};
    buf_fini(&path);
    return is_plain || err_set(err, ERR_INVALID_ARGUMENT,
                               "a key cannot have a quote, a backslash or a control character");
}

static bool resolve(const void *context, struct arena *arena, struct filter *test, struct err *err)
{
    const struct scope *scope = context;
    if (test->path_size == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a comparison, such as name=VALUE",
                       text_shown(slice_of(test->value)).text);
    if (strcmp(test->path[0], "metadata") == 0)
        return resolve_property(arena, test, err);
    if (strcmp(test->path[0], "labels") == 0 && test->path_size == 2) {
        test->field = listing_label(test->path[1]);
        return true;
    }
    const struct attribute *attribute = find_attribute(scope->kind, test->path[0]);
    return attribute && test->path_size == 1
               ? resolve_attribute(scope, attribute, arena, test, err)
               : refuse_field(scope->kind, test->path[attribute != NULL], err);
}

bool query_parse(struct txn *t, struct arena *arena, enum metadata_kind kind, const char *text,
                 struct filter **filter, struct err *err)
{
    return filter_parse_calls(arena, text, "in_context", filter, err) &&
           filter_bind(arena, *filter, resolve, &(struct scope){t, kind}, err);
}

/* Adds a query for a superset of the nodes that pass, if an index can give one. */
static bool add_finder(struct statement *s, const struct scope *scope, const struct filter *test)
{
    static const char *const operators[] = {
        [IS_EQUAL] = "=",   [IS_LESS] = "<",      [IS_AT_MOST] = "<=",
        [IS_GREATER] = ">", [IS_AT_LEAST] = ">=", [IS_SET] = NULL,
    };
    if (test->is_negated || test->pattern || !operators[test->comparator])
        return false;
    bool is_exact = test->comparator == IS_EQUAL && *test->value;
    const struct attribute *a = find_attribute(scope->kind, test->path[0]);
    if (a && a->finder && is_exact) {
        statement_add(s, a->finder, sql_int(scope->store), sql_int(scope->kind),
                      a->form == EDGE ? sql_text(test->field.argument) : test->operand);
        return true;
    }
    bool is_text = test->field.type == FILTER_TEXT;
    if (strcmp(test->path[0], "metadata") != 0 || test->path_size != 3 ||
        (is_text && (!is_exact || strlen(test->value) > PROPERTY_MAX_INDEXED_BYTES)))
        return false;
    statement_add(s, "SELECT node AS id FROM metadata_properties WHERE store = ? AND key = ?",
                  sql_int(scope->store), sql_text(test->path[1]));
    buf_printf(&s->text, " AND value %s ", operators[test->comparator]);
    statement_add(s, is_text ? "?" : "? + 0", test->operand);
    return true;
}

static json_t *shortlist_of_test(const struct scope *scope, const struct filter *test, size_t few)
{
    struct statement s = {0};
    if (!add_finder(&s, scope, test))
        return NULL;
    statement_add(&s, " LIMIT ?", sql_int((int64_t)few));
    json_t *ids = json_array();
    for (struct cursor c = statement_start(scope->txn, &s); cursor_next(&c);)
        json_array_append_new(ids, json_integer(cursor_int(&c, 0)));
    return ids;
}

/* A new array that has every node which passes, or NULL if no index gives under `few`. */
static json_t *shortlist(const struct scope *scope, const struct filter *filter, size_t few)
{
    json_t *ids = filter->kind == FILTER_TEST ? shortlist_of_test(scope, filter, few) : NULL;
    for (const struct filter *part = filter->first; part; part = part->next) {
        json_t *other =
            shortlist(scope, part, filter->kind == FILTER_ALL && ids ? json_array_size(ids) : few);
        if (filter->kind == FILTER_ANY && !other) {
            json_decref(ids);
            return NULL;
        }
        if (filter->kind == FILTER_ANY && ids) {
            json_array_extend(ids, other);
        } else if (other) {
            json_decref(ids);
            ids = json_incref(other);
        }
        json_decref(other);
    }
    if (json_array_size(ids) < few)
        return ids;
    json_decref(ids);
    return NULL;
}

bool metadata_list(struct txn *t, const struct metadata_query *query, struct page *page,
                   struct err *err)
{
    *page = (struct page){0};
    struct arena arena = {0};
    struct slice rest = slice_of(query->store), parts[4];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = slice_take_until(&rest, '/');
    struct path collection = path_format("projects/%.*s/locations/-/%s/%s", (int)parts[1].size,
                                         parts[1].data, rest.data, node_collection(query->kind));
    struct listing listing = {
        .collection = collection.text,
        .location = slice_equal(parts[3], SLICE("-")) ? NULL : arena_copy(&arena, parts[3]).data,
        .after = query->after,
        .max_count = query->max_count ? query->max_count : INT32_MAX,
        .max_bytes = query->max_bytes ? query->max_bytes : SIZE_MAX,
    };
    struct filter *filter;
    bool ok =
        query_parse(t, &arena, query->kind, query->filter ? query->filter : "", &filter, err) &&
        listing_order_parse(query->order_by ? query->order_by : "", &listing.order, err);
    struct scope scope = {t, query->kind, node_key(t, slice_of(query->store))};
    json_t *ids = ok && filter && listing.location ? shortlist(&scope, filter, FEW) : NULL;
    listing.filter = filter;
    listing.shortlist = ids;
    ok = ok && resource_list(t, &listing, page, err);
    json_decref(ids);
    arena_fini(&arena);
    return ok;
}
