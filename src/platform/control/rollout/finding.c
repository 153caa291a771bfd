#include "platform/control/rollout/finding.h"

#include <stdarg.h>
#include <stdio.h>

#include "platform/control/words.h"

static const char *const checks[CHECK_COUNT] = {"errors", "refusals", "latency",
                                                "tail",   "spread",   "accuracy"};
static const char *const standings[] = {"unchecked", "unknown", "good", "suspect", "worse"};

const char *check_name(enum check check)
{
    return checks[check];
}

enum standing standing_of(double surely, double estimate, double at_most, double tolerance)
{
    if (surely > tolerance)
        return STANDING_WORSE;
    if (estimate > tolerance)
        return STANDING_SUSPECT;
    return at_most <= 2 * tolerance ? STANDING_GOOD : STANDING_UNKNOWN;
}

struct finding finding_of(enum standing standing, const char *format, ...)
{
    struct finding finding = {standing};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.text, sizeof finding.text, format, arguments);
    va_end(arguments);
    return finding;
}

json_t *findings_to_json(const struct finding findings[CHECK_COUNT])
{
    json_t *json = json_object();
    for (size_t i = 0; i < CHECK_COUNT; i++)
        if (*findings[i].text)
            json_object_set_new(json, checks[i],
                                json_pack("{ss so}", "standing", standings[findings[i].standing],
                                          "text", json_of_slice(slice_of(findings[i].text))));
    return json;
}

void findings_from_json(const json_t *json, struct finding findings[CHECK_COUNT])
{
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        const json_t *one = json_object_get(json, checks[i]);
        findings[i] = finding_of(WORD_INDEX(standings, json_get_string(one, "standing")), "%s",
                                 json_get_string(one, "text"));
    }
}
