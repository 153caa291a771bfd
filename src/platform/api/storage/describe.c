#include "platform/api/storage/describe.h"

#include "platform/api/storage/routes.h"
#include "platform/api/storage/vocabulary.h"

static void add_words(struct buf *out, const char *words)
{
    for (struct slice rest = slice_of(words); rest.size;) {
        struct slice word = slice_take_until(&rest, ' ');
        buf_printf(out, "`%.*s`%s", (int)word.size, word.data, rest.size ? ", " : "");
    }
}

static void add_methods(struct buf *out)
{
    buf_printf(out, "\n### Storage methods\n\n| Method | Request | Parameters honoured |\n"
                    "|---|---|---|\n");
    for (size_t i = 0; i < storage_route_count; i++) {
        const struct storage_route *route = &storage_routes[i];
        buf_printf(out, "| %s | ", route->name);
        add_words(out, route->methods);
        buf_printf(out, " `%s%s%s` | ", route->path, route->only_with ? "?" : "",
                   route->only_with ? route->only_with : "");
        add_words(out, route->parameters);
        buf_printf(out, " |\n");
    }
}

static void add_vocabulary(struct buf *out, const struct vocabulary *vocabulary)
{
    static const char *const treatments[] = {
        [TERM_HONOURED] = "honoured", [TERM_HARMLESS] = "harmless", [TERM_REFUSED] = "refused"};
    buf_printf(out, "\n### %s\n\n| Name | Treatment | Note |\n|---|---|---|\n", vocabulary->title);
    for (const struct term *term = vocabulary->terms; term->names; term++) {
        buf_printf(out, "| ");
        add_words(out, term->names);
        buf_printf(out, " | %s | %s |\n", treatments[term->treatment], term->note);
    }
}

void storage_api_describe(struct buf *markdown)
{
    static const struct vocabulary *const vocabularies[] = {
        &common_parameters, &request_headers,       &bucket_fields,
        &policy_fields,     &binding_fields,        &object_fields,
        &compose_fields,    &compose_source_fields, &compose_precondition_fields,
    };
    buf_printf(markdown, "## Cloud Storage\n\n"
                         "The JSON API; [storage.md](storage.md) says how it behaves. A method, "
                         "parameter or field that is\n"
                         "refused, or not listed, gets 400 and is named. A refused one passes when "
                         "its value only turns the\n"
                         "feature off: null, false, 0, empty, `private` or `projectPrivate`.\n");
    add_methods(markdown);
    for (size_t i = 0; i < COUNT_OF(vocabularies); i++)
        add_vocabulary(markdown, vocabularies[i]);
}
