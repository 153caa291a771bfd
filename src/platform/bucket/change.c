#include "platform/bucket/change.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

struct etag revision_etag(struct revision revision)
{
    struct etag etag;
    snprintf(etag.text, sizeof etag.text, "%" PRIx64 "-%" PRIx64, (uint64_t)revision.generation,
             (uint64_t)revision.metageneration);
    return etag;
}

/* Google's clients send tags without their quotes. */
static bool is_listed(const char *list, struct revision revision)
{
    struct etag etag = revision_etag(revision);
    for (struct slice rest = slice_of(list); revision.generation && rest.size;) {
        struct slice tag = slice_trim(slice_take_until(&rest, ','));
        slice_take_prefix(&tag, SLICE("W/"));
        if (slice_take_prefix(&tag, SLICE("\"")))
            slice_take_suffix(&tag, SLICE("\""));
        if (slice_equal(tag, SLICE("*")) || slice_equal(tag, slice_of(etag.text)))
            return true;
    }
    return false;
}

static bool differs(struct condition condition, int64_t value)
{
    return condition.is_set && condition.value != value;
}

static bool equals(struct condition condition, int64_t value)
{
    return condition.is_set && condition.value == value;
}

bool conditions_check(const struct conditions *conditions, struct revision revision,
                      const char *what, struct err *err)
{
    const struct conditions *c = conditions;
    bool exists = revision.generation != 0;
    if (differs(c->generation, revision.generation))
        return err_set(err, ERR_NOT_FOUND,
                       "\"%s\" has no generation %" PRId64 "; only the live one is kept",
                       text_shown(slice_of(what)).text, c->generation.value);

    bool failed =
        differs(c->generation_match, revision.generation) ||
        differs(c->metageneration_match, revision.metageneration) ||
        (c->etag_match && !is_listed(c->etag_match, revision)) ||
        (!exists && (c->generation_not_match.is_set || c->metageneration_not_match.is_set));
    bool unmodified = equals(c->generation_not_match, revision.generation) ||
                      equals(c->metageneration_not_match, revision.metageneration) ||
                      (c->etag_none_match && is_listed(c->etag_none_match, revision));
    if (!failed && !unmodified)
        return true;

    err_format(err, failed ? ERR_CONDITION_FAILED : ERR_NOT_MODIFIED,
               "a precondition does not hold: \"%s\" ", text_shown(slice_of(what)).text);
    if (exists)
        err_append(err, "has generation %" PRId64 " and metageneration %" PRId64,
                   revision.generation, revision.metageneration);
    else
        err_append(err, "does not exist");
    return false;
}
