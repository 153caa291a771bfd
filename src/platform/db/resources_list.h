/* resources_list.h: a page of a collection's resources (resources.h).
 *
 * A page starts from the keys of the last resource of the one before, so it costs the same however
 * deep it lies, and inserts and deletes in between make no other resource repeat or go missing. */
#pragma once
#include "platform/db/filter.h"

enum listing_key { BY_CREATE_TIME, BY_UPDATE_TIME, BY_DISPLAY_NAME, LISTING_KEY_COUNT };

/* Ties are in order of creation, in the direction of the last key. With no keys, newest first. */
struct listing_order {
    struct {
        enum listing_key key;
        bool descends;
    } keys[LISTING_KEY_COUNT];
    size_t count;
};

/* Reads a request's order_by, such as "display_name, create_time desc". */
MUST_USE bool listing_order_parse(const char *text, struct listing_order *order, struct err *err);

/* For a filter's resolver. A field that has a column, given by its JSON name, gets a `sql`. */
struct filter_field listing_column(const char *json_name);
struct filter_field listing_label(const char *key);
struct filter_field listing_document(void); /* the resolver adds the paths and the type */

struct listing {
    const char *collection; /* projects/123/locations/-/customJobs */
    const char *location;   /* NULL for all */
    const struct filter *filter;
    struct listing_order order;
    const json_t *after; /* the `next` of the page before, or NULL; may come from a stranger */
    size_t max_count, max_bytes; /* a page has at least one resource, however large */
    int64_t few; /* under this many candidates are sorted; 0 for the default. Only speed changes */
    /* NULL, or a short array of keys, if the caller's own indexes say that no others can pass. */
    const json_t *shortlist;
};

struct page {
    json_t *items; /* an array */
    json_t *next;  /* NULL for the last page */
};

void page_fini(struct page *page);

/* Fails with INVALID_ARGUMENT if `after` is malformed. */
MUST_USE bool resource_list(struct txn *t, const struct listing *listing, struct page *page,
                            struct err *err);
