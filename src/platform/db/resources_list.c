/* SQLite cannot know whether a filter selects ten resources or ninety thousand, and the best index
 * depends on that. So we count a little way into each index that could serve, and name the one to
 * use: one that holds few candidates, which are then sorted, or else one that has them in order. */
#include "platform/db/resources_list.h"

#include "base/text.h"
#include "platform/db/filter_sql.h"

#define FEW 5000 /* candidates that take a few milliseconds to fetch and sort */
#define LABEL_SQL "(SELECT value FROM labels WHERE labels.create_time = l.create_time AND key = ?)"
#define DOCUMENT_SQL "(SELECT document FROM resources WHERE resources.create_time = l.create_time)"

enum { BY_STATE = LISTING_KEY_COUNT, BY_LOCATION, COLUMN_COUNT };

/* Each has an index, listings_by_NAME. */
static const struct column {
    const char *name, *json_name;
    enum filter_type type;
} columns[COLUMN_COUNT] = {
    [BY_CREATE_TIME] = {"create_time", "createTime", FILTER_TIME},
    [BY_UPDATE_TIME] = {"update_time", "updateTime", FILTER_TIME},
    [BY_DISPLAY_NAME] = {"display_name", "displayName", FILTER_TEXT},
    [BY_STATE] = {"state", "state", FILTER_ENUM},
    [BY_LOCATION] = {"location"},
};

/* An index to walk: that of a label if there is one, and otherwise that of a column. */
struct route {
    size_t column;
    const char *label;
    struct range values; /* of the label */
};

struct ranges {
    struct range of[COLUMN_COUNT];
};

struct search {
    struct txn *txn;
    const struct listing *listing;
    struct arena arena;
    int64_t collection;
    struct listing_order order; /* it ends in BY_CREATE_TIME */
    struct ranges ranges;
    json_t *states; /* those in the collection that the filter admits; NULL for all */
    struct route route;

    struct page *page;
    size_t page_bytes;
    json_t *last; /* the keys of the page's last resource */
};

struct filter_field listing_column(const char *json_name)
{
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if (columns[i].json_name && strcmp(columns[i].json_name, json_name) == 0)
            return (struct filter_field){columns[i].type, columns[i].name};
    return (struct filter_field){0};
}

struct filter_field listing_label(const char *key)
{
    return (struct filter_field){FILTER_WORD, LABEL_SQL, key};
}

struct filter_field listing_document(void)
{
    return (struct filter_field){.sql = DOCUMENT_SQL};
}

static bool add_order_key(struct slice text, struct listing_order *order, struct err *err)
{
    struct slice name = slice_take_until(&text, ' '), direction = slice_trim(text);
    enum listing_key key = 0;
    while (key < LISTING_KEY_COUNT && !slice_equal(name, slice_of(columns[key].name)) &&
           !slice_equal(name, slice_of(columns[key].json_name)))
        key++;
    if (key == LISTING_KEY_COUNT)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "cannot order by \"%s\"; use create_time, update_time or display_name",
                       text_shown(name).text);
    bool descends = slice_is_word(direction, "desc");
    if (!descends && direction.size && !slice_is_word(direction, "asc"))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is neither asc nor desc",
                       text_shown(direction).text);
    for (size_t i = 0; i < order->count; i++)
        if (order->keys[i].key == key)
            return err_set(err, ERR_INVALID_ARGUMENT, "%s is named twice", columns[key].name);
    order->keys[order->count].key = key;
    order->keys[order->count++].descends = descends;
    return true;
}

bool listing_order_parse(const char *text, struct listing_order *order, struct err *err)
{
    *order = (struct listing_order){0};
    for (struct slice rest = slice_trim(slice_of(text)); rest.size;)
        if (!add_order_key(slice_trim(slice_take_until(&rest, ',')), order, err))
            return err_wrap(err, "orderBy");
    return true;
}

static struct listing_order total_order(struct listing_order order)
{
    for (size_t i = 0; i < order.count; i++) {
        if (order.keys[i].key == BY_CREATE_TIME) {
            order.count = i + 1;
            return order;
        }
    }
    order.keys[order.count].key = BY_CREATE_TIME;
    order.keys[order.count].descends = order.count == 0 || order.keys[order.count - 1].descends;
    order.count++;
    return order;
}

static void add_index(struct statement *s, const struct route *route)
{
    statement_add(s, route->label ? "labels INDEXED BY labels_by_"
                                  : "listings l INDEXED BY listings_by_");
    statement_add(s, !route->label                  ? columns[route->column].name
                     : range_is_all(&route->values) ? "key"
                                                    : "value");
}

static void add_where(struct statement *s, const struct search *search, const struct route *route)
{
    statement_add(s, " WHERE collection = ?", sql_int(search->collection));
    if (route->label) {
        statement_add(s, " AND key = ?", sql_text(route->label));
        range_add_sql(s, "value", &route->values);
    } else if (route->column == BY_STATE && range_is_all(&search->ranges.of[BY_STATE])) {
        statement_add(s, " AND state IN (SELECT value FROM json_each(?))",
                      sql_json(search->states));
    }
}

/* Takes the route if it has fewer candidates than `*fewest`. */
static void offer(struct search *search, struct route route, int64_t *fewest)
{
    struct statement s = {0};
    statement_add(&s, "SELECT count(*) FROM (SELECT 1 FROM ");
    add_index(&s, &route);
    add_where(&s, search, &route);
    if (!route.label)
        range_add_sql(&s, columns[route.column].name, &search->ranges.of[route.column]);
    statement_add(&s, " LIMIT ?)", sql_int(*fewest));
    struct cursor c = statement_start(search->txn, &s);
    if (cursor_next(&c) && cursor_int(&c, 0) < *fewest) {
        *fewest = cursor_int(&c, 0);
        search->route = route;
    }
}

/* The route of a test that only resources with some label pass. Its `label` is NULL for others. */
static struct route label_route(struct search *search, const struct filter *test)
{
    if (test->kind != FILTER_TEST || test->is_negated || strcmp(test->field.sql, LABEL_SQL) != 0)
        return (struct route){0};
    return (struct route){.label = test->field.argument,
                          .values = filter_range(&search->arena, test, LABEL_SQL)};
}

/* The narrowest route that needs no sorting. Equal entries of any index are in order of creation.
 */
static struct route ordered_route(struct search *search)
{
    enum listing_key first = search->order.keys[0].key;
    if (first != BY_CREATE_TIME)
        return (struct route){first};
    const char *label = NULL;
    for (const struct filter *f = filter_requirements(search->listing->filter); f; f = f->next) {
        struct route route = label_route(search, f);
        if (route.label && range_is_one(&route.values))
            return route;
        label = route.label ? route.label : label;
    }
    if (range_is_one(&search->ranges.of[BY_DISPLAY_NAME]))
        return (struct route){BY_DISPLAY_NAME};
    if (range_is_one(&search->ranges.of[BY_STATE]))
        return (struct route){BY_STATE};
    return (struct route){BY_CREATE_TIME, label};
}

/* A collection has few states, so each is tried on the filter. That finds the running jobs among
 * many that have ended, however the filter says it. */
static void narrow_states(struct search *search)
{
    json_t *admitted = json_array();
    bool admits_all = true;
    for (struct sql_value state = sql_text("");;) {
        bool is_admitted = filter_admits(search->listing->filter, columns[BY_STATE].name, state);
        struct cursor c = sql_query(search->txn,
                                    "SELECT state FROM listings INDEXED BY listings_by_state "
                                    "WHERE collection = ? AND state > ? ORDER BY state LIMIT 1",
                                    sql_int(search->collection), state);
        admits_all = admits_all && is_admitted;
        if (is_admitted)
            json_array_append_new(admitted, json_of_slice(state.bytes));
        if (!cursor_next(&c))
            break;
        state = sql_slice(arena_copy(&search->arena, cursor_bytes(&c, 0)));
    }
    struct range *range = &search->ranges.of[BY_STATE];
    *range = range_is_one(range) ? *range : (struct range){0};
    search->states = admits_all ? NULL : json_incref(admitted);
    json_decref(admitted);
}

static struct sql_value end_of_label(struct search *search, const struct route *route,
                                     const char *select)
{
    struct statement s = {0};
    statement_add(&s, select);
    add_index(&s, route);
    add_where(&s, search, route);
    struct cursor c = statement_start(search->txn, &s);
    return sql_int(cursor_next(&c) ? cursor_int(&c, 0) : 0);
}

/* A label is often in use for only a while. Outside that time, a walk in another order need not
 * look it up. */
static void narrow_times(struct search *search, struct route route)
{
    route.values = range_is_one(&route.values) ? route.values : (struct range){0};
    struct range *times = &search->ranges.of[BY_CREATE_TIME];
    struct sql_value first = end_of_label(search, &route, "SELECT min(create_time) FROM ");
    struct sql_value last = end_of_label(search, &route, "SELECT max(create_time) FROM ");
    if (times->low.type == SQL_NULL || times->low.number < first.number)
        times->low = first;
    if (times->high.type == SQL_NULL || times->high.number > last.number)
        times->high = last;
}

static void plan(struct search *search)
{
    const struct listing *listing = search->listing;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        search->ranges.of[i] = filter_range(&search->arena, listing->filter, columns[i].name);
    search->ranges.of[BY_LOCATION] = range_of_one(sql_text(listing->location));
    if (listing->shortlist)
        return;

    if (listing->filter)
        narrow_states(search);

    search->route = ordered_route(search);
    const int64_t few = listing->few ? listing->few : FEW;
    int64_t fewest = few;
    for (const struct filter *f = filter_requirements(listing->filter); f; f = f->next) {
        struct route route = label_route(search, f);
        if (route.label)
            offer(search, route, &fewest);
        if (route.label && fewest == few)
            narrow_times(search, route);
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        if (!range_is_all(&search->ranges.of[i]) || (i == BY_STATE && search->states))
            offer(search, (struct route){i}, &fewest);
}

/* Adds a resource to the page, or closes the page and returns false if it has no room. */
static bool add_resource(struct search *search, int64_t create_time)
{
    struct cursor c = sql_query(search->txn,
                                "SELECT document, update_time, display_name FROM resources "
                                "JOIN listings USING (create_time) WHERE create_time = ?",
                                sql_int(create_time));
    if (!cursor_next(&c))
        return false;
    size_t count = json_array_size(search->page->items);
    search->page_bytes += cursor_bytes(&c, 0).size;
    if (count == search->listing->max_count ||
        (count && search->page_bytes > search->listing->max_bytes)) {
        search->page->next = json_incref(search->last);
        return false;
    }
    json_array_append_new(search->page->items, cursor_new_json(&c, 0));
    json_decref(search->last);
    search->last = json_pack("[IIs]", (json_int_t)create_time, (json_int_t)cursor_int(&c, 1),
                             cursor_text(&c, 2));
    return true;
}

/* Adds the resources within the ranges, and returns whether the page is still open. */
static bool fetch(struct search *search, const struct ranges *ranges)
{
    struct statement s = {0};
    statement_add(&s, "SELECT create_time FROM ");
    if (search->listing->shortlist)
        statement_add(&s,
                      "(SELECT DISTINCT value AS create_time FROM json_each(?)) "
                      "CROSS JOIN listings l NOT INDEXED USING (create_time)",
                      sql_json(search->listing->shortlist));
    else
        add_index(&s, &search->route);
    if (search->route.label)
        statement_add(&s, " CROSS JOIN listings l NOT INDEXED USING (collection, create_time)");
    add_where(&s, search, &search->route);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        range_add_sql(&s, columns[i].name, &ranges->of[i]);
    filter_add_sql(&s, search->listing->filter);
    for (size_t i = 0; i < search->order.count; i++) {
        statement_add(&s, i ? ", " : " ORDER BY ");
        statement_add(&s, columns[search->order.keys[i].key].name);
        statement_add(&s, search->order.keys[i].descends ? " DESC" : "");
    }
    size_t room = search->listing->max_count - json_array_size(search->page->items);
    statement_add(&s, " LIMIT ?", sql_int((int64_t)room + 1));

    for (struct cursor c = statement_start(search->txn, &s); cursor_next(&c);)
        if (!add_resource(search, cursor_int(&c, 0)))
            return false;
    return true;
}

/* What follows (a, b) is first the rest of a, and then all after a. Asked for apart, each is one
 * run of an index. */
static void fetch_after(struct search *search, const struct sql_value after[LISTING_KEY_COUNT])
{
    for (size_t ties = search->order.count; ties-- > 0;) {
        struct ranges ranges = search->ranges;
        for (size_t i = 0; i < ties; i++)
            ranges.of[search->order.keys[i].key] = range_of_one(after[search->order.keys[i].key]);
        enum listing_key key = search->order.keys[ties].key;
        struct range *range = &ranges.of[key];
        if (search->order.keys[ties].descends)
            *range = (struct range){range->low, after[key], .high_is_open = true};
        else
            *range = (struct range){after[key], range->high, .low_is_open = true};
        if (!fetch(search, &ranges))
            return;
    }
}

static int64_t find_collection(struct txn *t, struct slice path)
{
    struct cursor c = sql_query(t, "SELECT id FROM collections WHERE path = ?", sql_slice(path));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

bool resource_list(struct txn *t, const struct listing *listing, struct page *page, struct err *err)
{
    *page = (struct page){0};
    json_int_t created = 0, updated = 0;
    const char *display_name = "";
    if (listing->after &&
        json_unpack((json_t *)listing->after, "[IIs!]", &created, &updated, &display_name) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "the page token is damaged");

    page->items = json_array();
    struct search search = {t, listing, .page = page, .order = total_order(listing->order),
                            .collection = find_collection(t, slice_of(listing->collection))};
    plan(&search);
    if (listing->after)
        fetch_after(&search, (const struct sql_value[]){sql_int(created), sql_int(updated),
                                                        sql_text(display_name)});
    else
        fetch(&search, &search.ranges);
    json_decref(search.states);
    json_decref(search.last);
    arena_fini(&search.arena);
    return true;
}

void page_fini(struct page *page)
{
    json_decref(page->items);
    json_decref(page->next);
}
