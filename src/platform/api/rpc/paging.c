#include "platform/api/rpc/paging.h"

#include "base/checksum.h"

#define TOKEN_VERSION 1
#define TOKEN_MAX_BYTES (4 * KIB)

static uint64_t checksum_of_query(const struct rpc *rpc, const char *scope)
{
    const char *const parts[] = {rpc->facts.name, scope, rpc_string(rpc, "filter"),
                                 rpc_string(rpc, "orderBy")};
    uint64_t checksum = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        checksum = checksum_chain(checksum, parts[i], strlen(parts[i]));
    return checksum >> 1; /* so that JSON can hold it */
}

static bool read_token(struct paging *paging, const char *text, struct err *err)
{
    struct buf bytes = BUF_WITH_LIMIT(TOKEN_MAX_BYTES);
    json_t *token = base64_decode(&bytes, slice_of(text)) && !bytes.failed
                        ? json_loadb(buf_slice(&bytes).data, bytes.size, 0, NULL)
                        : NULL;
    buf_fini(&bytes);
    json_int_t version = 0, query = 0;
    json_t *after = NULL;
    bool ok =
        (json_unpack(token, "[IIo!]", &version, &query, &after) == 0 && version == TOKEN_VERSION) ||
        err_set(err, ERR_INVALID_ARGUMENT, "the page token is not one of this server's");
    ok = ok && ((uint64_t)query == paging->query ||
                err_set(err, ERR_INVALID_ARGUMENT,
                        "the page token is from another query; keep the parent, the filter and the "
                        "order as they were for the first page"));
    paging->after = ok ? json_incref(after) : NULL;
    json_decref(token);
    return ok;
}

static json_t *token_for(const struct paging *paging)
{
    json_t *token = json_pack("[iIO]", TOKEN_VERSION, (json_int_t)paging->query, paging->page.next);
    char plain[TOKEN_MAX_BYTES];
    size_t size = json_dumpb(token, plain, sizeof plain, JSON_COMPACT);
    json_decref(token);
    struct buf text = BUF_WITH_LIMIT(2 * TOKEN_MAX_BYTES);
    base64url_encode(&text, (struct slice){plain, MIN(size, sizeof plain)});
    json_t *string = json_of_slice(buf_slice(&text));
    buf_fini(&text);
    return string;
}

bool paging_start(struct paging *paging, const struct rpc *rpc, const char *scope,
                  size_t default_count, struct err *err)
{
    json_int_t size = json_integer_value(json_object_get(rpc->request, "pageSize"));
    if (size < 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "pageSize must not be negative");
    *paging = (struct paging){rpc, checksum_of_query(rpc, scope),
                              size ? MIN((size_t)size, PAGE_MAX_COUNT) : default_count};
    const char *token = rpc_string(rpc, "pageToken");
    return !*token || read_token(paging, token, err);
}

bool paging_list(struct paging *paging, struct txn *t, const struct name *parent,
                 const char *collection, const struct filter *filter, struct err *err)
{
    struct listing listing = {
        .collection = name_collection(paging->rpc->call, parent, collection),
        .location = parent->is_anywhere ? NULL : parent->location,
        .filter = filter,
        .after = paging->after,
        .max_count = paging->max_count,
        .max_bytes = PAGE_MAX_BYTES,
    };
    return listing_order_parse(rpc_string(paging->rpc, "orderBy"), &listing.order, err) &&
           resource_list(t, &listing, &paging->page, err);
}

/* The items are the response's first list of messages. */
static const char *items_field(const struct message_type *response)
{
    for (size_t i = 0;; i++) {
        struct field_facts field = message_field_facts(message_field_at(response, i));
        if (field.is_list && field.kind == VALUE_MESSAGE)
            return field.json_name;
    }
}

json_t *paging_finish(struct paging *paging, bool ok)
{
    json_t *response = ok ? json_object() : NULL;
    if (ok && json_array_size(paging->page.items))
        json_object_set(response, items_field(paging->rpc->facts.response), paging->page.items);
    if (ok && paging->page.next)
        json_object_set_new(response, "nextPageToken", token_for(paging));
    page_fini(&paging->page);
    json_decref(paging->after);
    return response;
}
