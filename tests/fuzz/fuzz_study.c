/* Whatever study is accepted, its suggestions are points of it. The input is a Study in JSON, or
 * else a range as the command line has it. */
#include <assert.h>

#include "cli/range_flag.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/limits.h"
#include "platform/schema/codec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *study_of(const char *text)
{
    struct err err;
    json_t *given = json_loads(text, 0, NULL), *range = given ? NULL : range_flag_parse(text, &err);
    if (range)
        given = json_pack("{s{s[{ss}] s[o]}}", "studySpec", "metrics", "metricId", "m",
                          "parameters", range);
    const struct message_type *type = message_type_find(SLICE("google.cloud.aiplatform.v1.Study"));
    json_t *study = given ? codec_from_json(type, given, &err) : NULL;
    json_decref(given);
    return study;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    json_t *study = study_of(arena_copy(&arena, (struct slice){(const char *)data, size}).data);
    struct study s;
    struct err err;
    if (study_init(&s, study, &err)) {
        json_t *suggestions = advice_suggest(&s, NULL, NULL, 3, &err);
        assert(json_array_size(suggestions) > 0);
        for (size_t i = 0; i < json_array_size(suggestions); i++) {
            double point[TUNE_MAX_PARAMETERS];
            bool ok = study_point(&s, json_array_get(suggestions, i), point, &err);
            assert(ok && study_point_is_whole(&s, point));
        }
        assert(limits_judge(&s, study, NULL, 0).review_us > 0);
        json_decref(suggestions);
    }
    study_fini(&s);
    json_decref(study);
    arena_fini(&arena);
    return 0;
}
