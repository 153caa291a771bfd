#include "platform/api/rpc/describe.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "platform/api/rpc/checks.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/paging.h"
#include "platform/api/storage/describe.h"
#include "platform/db/logs.h"

static const char *const treatments[] = {[HONOURED] = "honoured",
                                         [HARMLESS] = "harmless",
                                         [REFUSED] = "refused",
                                         [VERBATIM] = "kept as given"};

/* Ends a row. A rule's note is written to follow a colon in an error, and here is a sentence. */
static void add_note(struct buf *out, const char *note)
{
    if (note)
        buf_printf(out, " | %c%s%s |\n", toupper((unsigned char)note[0]), note + 1,
                   slice_ends_with(slice_of(note), SLICE(".")) ? "" : ".");
    else
        buf_printf(out, " | |\n");
}

static void add_introduction(struct buf *out)
{
    buf_printf(
        out,
        "# Compatibility\n\n"
        "<!-- Written by api_describe from the server's own tables. To rewrite it:\n"
        "     TRAINYARD_REWRITE_DOCS=1 scripts/test unit -R describe -->\n\n"
        "What Trainyard does with each method and field of Google's APIs. The descriptors are "
        "those of\n%s. Methods are served over REST and gRPC, and Vertex AI's in v1 and "
        "v1beta1.\n[listing.md](listing.md) has filters, orders and pages.\n\n"
        "| Treatment | Meaning |\n|---|---|\n"
        "| honoured | It works as Google documents it, apart from what its note says |\n"
        "| harmless | It is accepted and has no effect |\n"
        "| refused | A request that sets it fails with UNIMPLEMENTED (501), which names it |\n\n"
        "A field's row covers all inside it that has no row of its own. Output-only fields in a "
        "request are dropped.\nA field that the descriptors lack, or that only v1beta1 has and no "
        "row names, is "
        "INVALID_ARGUMENT. A method that we lack is\nUNIMPLEMENTED, and a REST path that is "
        "no method's is NOT_FOUND.\n",
        schema_source());
}

static void add_limits(struct buf *out)
{
    buf_printf(out, "\n## Names and limits\n\n| What | Rule |\n|---|---|\n");
    buf_printf(out, "| A project | By id or by number. Answers use the number |\n");
    buf_printf(out, "| A region | Any id. For Get and List, `-` is every region |\n");
    buf_printf(out, "| An id | Up to %d letters, digits, `_` and `-`, with no `-` first |\n",
               NAME_MAX_ID_BYTES);
    buf_printf(out, "| A display name | Up to %d characters |\n", DISPLAY_NAME_MAX_CHARACTERS);
    buf_printf(out,
               "| Labels | Up to %d. Keys and values have up to %d lower-case letters, digits, `_` "
               "and `-`. A key starts with a letter |\n",
               LABEL_MAX_COUNT, LABEL_MAX_CHARACTERS);
    buf_printf(out, "| A request | Up to %zu MiB |\n", RPC_MAX_REQUEST_BYTES / MIB);
    buf_printf(out, "| A page | Up to %d items and about %zu MiB |\n", PAGE_MAX_COUNT,
               PAGE_MAX_BYTES / MIB);
    buf_printf(out, "| A filter | Up to %d bytes, %d comparisons and %d nested parentheses |\n",
               FILTER_MAX_BYTES, FILTER_MAX_TESTS, FILTER_MAX_DEPTH);
    buf_printf(out, "| A log entry | Up to %zu KiB; a longer line becomes several |\n",
               LOG_LINE_MAX_BYTES / KIB);
}

static enum treatment treatment_in_request(const struct rpc *rpc, const char *field)
{
    const char *resource = rpc_resource_field(rpc);
    if (resource && strcmp(field, resource) == 0)
        return HONOURED;
    for (const struct field_rule *rule = rpc->method->rules; rule->path; rule++)
        if (strcmp(rule->path, field) == 0)
            return rule->treatment;
    return REFUSED;
}

static void add_request_fields(struct buf *out, const struct rpc *rpc)
{
    for (size_t i = 0; i < message_field_count(rpc->facts.request); i++) {
        const char *field = message_field_facts(message_field_at(rpc->facts.request, i)).json_name;
        enum treatment treatment = treatment_in_request(rpc, field);
        buf_printf(out, "%s`%s`", i ? ", " : "", field);
        if (treatment != HONOURED)
            buf_printf(out, " (%s)", treatments[treatment]);
    }
}

static _Noreturn void give_up(const char *what, const char *why)
{
    log_error("%s: %s", what, why);
    abort();
}

static void add_method(struct buf *out, const struct rpc_service *service,
                       const struct rpc_method *method)
{
    size_t i = 0;
    while (i < method_count() && strcmp(method_facts(method_at(i)).name, method->name) != 0)
        i++;
    if (i == method_count())
        give_up(method->name, "the descriptors have no such method");
    struct rpc rpc = {.method = method, .kind = service->kind, .facts = method_facts(method_at(i))};
    buf_printf(out, "| %s | `%s` | ", strchr(method->name, '/') + 1, method->permission);
    add_request_fields(out, &rpc);
    add_note(out, method->note);
}

static void add_rule(void *out, const struct field_rule *rule)
{
    buf_printf(out, "| `%s` | %s", rule->path, treatments[rule->treatment]);
    add_note(out, rule->note);
}

static void add_fields(struct buf *out, const struct kind *kind)
{
    if (!kind || !kind->rules)
        return;
    size_t before = out->size;
    buf_printf(out, "\n| Field of %s | Treatment | Note |\n|---|---|---|\n",
               strrchr(kind->type, '.') + 1);
    size_t headed = out->size;
    struct err err;
    if (!rules_list(kind_type(kind), kind->rules, add_rule, out, &err))
        give_up(kind->type, err.message);
    if (out->size == headed) /* all its fields are output only */
        out->size = before;
}

static void add_service(struct buf *out, const struct rpc_service *service)
{
    buf_printf(out,
               "\n## %s\n\n| Method | Permission | Request fields, honoured unless marked | "
               "Note |\n|---|---|---|---|\n",
               service->title);
    for (const struct rpc_method *method = service->methods; method->name; method++)
        add_method(out, service, method);
    add_fields(out, service->kind);
    add_fields(out, service->part);
}

/* Methods are in order of name, so those of one service are together. */
static void add_missing_methods(struct buf *out)
{
    buf_printf(out, "\n## Methods that are refused\n\n| Service | Methods |\n|---|---|\n");
    struct slice last_service = {0};
    for (size_t i = 0; i < method_count(); i++) {
        struct rpc rpc;
        struct err err;
        if (rpc_choose(&rpc, rpc_services, method_at(i), &err))
            continue;
        struct slice method = slice_of(rpc.facts.name), service = slice_take_until(&method, '/');
        slice_take_prefix(&service, SLICE(VERTEX));
        if (slice_equal(service, last_service))
            buf_printf(out, ", %s", method.data);
        else
            buf_printf(out, "%s| %.*s | %s", last_service.size ? " |\n" : "", (int)service.size,
                       service.data, method.data);
        last_service = service;
    }
    buf_printf(out, " |\n\n");
}

void api_describe(struct buf *markdown)
{
    add_introduction(markdown);
    add_limits(markdown);
    for (const struct rpc_service *const *service = rpc_services; *service; service++)
        add_service(markdown, *service);
    add_missing_methods(markdown);
    storage_api_describe(markdown);
}
