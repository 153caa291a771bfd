/* rules.h: what we do with each field of a message that a client sends.
 *
 * A field is honoured, or harmless to ignore, or refused by name. The same tables check requests
 * and write docs/compatibility.md. A field with no rule is refused, so a newer descriptor never
 * brings in one that is silently ignored. */
#pragma once
#include "platform/schema/schema.h"

/* VERBATIM is honoured with all that is inside it, even what the descriptors call output only. */
enum treatment { HONOURED, HARMLESS, REFUSED, VERBATIM };

struct field_rule {
    /* JSON names joined by dots, through lists as if they were single. A rule for a message covers
     * all inside it that has no rule of its own. */
    const char *path;
    enum treatment treatment;
    const char *note; /* why, or what to use instead; may be NULL for an honoured field */
};

/* `rules` ends in one without a path. Removes output-only fields from `message`, which is in
 * canonical form. Fails with UNIMPLEMENTED if a refused field is set, or an honoured one holds an
 * enum's number that we do not know. An empty message asks for nothing, unless it is the choice of
 * a oneof, so in a refused field it is removed. */
MUST_USE bool rules_apply(const struct message_type *type, const struct field_rule *rules,
                          json_t *message, struct err *err);

/* Calls `visit` for the fewest paths that cover every field a client can set, in the descriptor's
 * order. The rule that it gets lasts for that call. Fails with INTERNAL if a rule names no field,
 * or two name the same. */
MUST_USE bool rules_list(const struct message_type *type, const struct field_rule *rules,
                         void (*visit)(void *context, const struct field_rule *rule), void *context,
                         struct err *err);
