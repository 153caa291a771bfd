/* paging.h: pageSize, pageToken and nextPageToken (Google's AIP-158).
 *
 * A token holds a position and a checksum of the query, so one that is sent with another query is
 * refused. It grants nothing: each page is authorised afresh. */
#pragma once
#include "platform/api/rpc/names.h"
#include "platform/db/resources_list.h"

#define PAGE_DEFAULT_COUNT 100
#define PAGE_MAX_COUNT 1000
#define PAGE_MAX_BYTES (3 * MIB) /* gRPC clients take 4 MiB unless they are told otherwise */

struct paging {
    const struct rpc *rpc;
    uint64_t query;
    size_t max_count;
    json_t *after;    /* NULL for the first page */
    struct page page; /* for the handler to fill */
};

/* `scope` says what is being listed, in one spelling. Fails with INVALID_ARGUMENT, and then needs
 * no paging_finish. */
MUST_USE bool paging_start(struct paging *paging, const struct rpc *rpc, const char *scope,
                           size_t default_count, struct err *err);

/* Fills the page from a collection, in the order that the request asks for. */
MUST_USE bool paging_list(struct paging *paging, struct txn *t, const struct name *parent,
                          const char *collection, const struct filter *filter, struct err *err);

/* Releases it, and returns the method's response if `ok`. */
json_t *paging_finish(struct paging *paging, bool ok);
