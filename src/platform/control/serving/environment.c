#include "platform/control/serving/environment.h"

#include <ctype.h>

#include "base/mem.h"

#define NAME_MAX_BYTES 256

enum difference { OTHER_VERSION, NOT_SERVED, NOT_TRAINED };

/* PEP 503: in lower case, with one dash for each run of dashes, dots and underscores. */
static json_t *normalised(const json_t *packages)
{
    json_t *copy = json_object(), *version;
    const char *name;
    json_object_foreach((json_t *)packages, name, version) {
        char key[NAME_MAX_BYTES];
        size_t size = 0;
        for (const char *c = name; *c && size + 1 < sizeof key; c++)
            if (!strchr("-_.", *c))
                key[size++] = (char)tolower((unsigned char)*c);
            else if (size == 0 || key[size - 1] != '-')
                key[size++] = '-';
        key[size] = '\0';
        if (json_is_string(version))
            json_object_set(copy, key, version);
    }
    return copy;
}

/* PEP 440: 1.26 is 1.26.0. */
static struct slice without_last_zeros(struct slice version)
{
    while (slice_take_suffix(&version, SLICE(".0"))) {
    }
    return version;
}

static bool is_same_version(const json_t *a, const json_t *b)
{
    return slice_equal(without_last_zeros(json_slice(a)), without_last_zeros(json_slice(b)));
}

static enum difference kind_of(const json_t *difference)
{
    if (!json_is_string(json_object_get(difference, "training")))
        return NOT_TRAINED;
    return json_is_string(json_object_get(difference, "serving")) ? OTHER_VERSION : NOT_SERVED;
}

static int compare_differences(const void *first, const void *second)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    int by_kind = (int)kind_of(a) - (int)kind_of(b);
    return by_kind ? by_kind : strcmp(json_get_string(a, "package"), json_get_string(b, "package"));
}

json_t *environment_compare(const json_t *training, const json_t *serving)
{
    if (json_object_size(training) == 0 || json_object_size(serving) == 0)
        return NULL;
    json_t *trained = normalised(training), *served = normalised(serving), *version;
    bool is_whole = json_object_get(trained, "python") != NULL;
    if (!is_whole || !json_object_get(served, "python")) {
        json_object_del(trained, "python"); /* not absent, but unknown */
        json_object_del(served, "python");
    }
    json_t *names = json_copy(trained);
    if (is_whole)
        json_object_update(names, served);

    json_t **found = NEW_ARRAY(json_t *, json_object_size(names) + 1);
    size_t count = 0;
    const char *name;
    json_object_foreach(names, name, version) {
        json_t *was = json_object_get(trained, name), *is = json_object_get(served, name);
        if (!was || !is || !is_same_version(was, is))
            found[count++] =
                json_pack("{ss sO? sO?}", "package", name, "training", was, "serving", is);
    }
    qsort(found, count, sizeof(json_t *), compare_differences);

    json_t *differences = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(differences, found[i]);
    free(found);
    json_decref(names);
    json_decref(trained);
    json_decref(served);
    return differences;
}

void environment_describe(const json_t *differences, struct buf *out)
{
    static const char *const openings[] = {[OTHER_VERSION] = "Other versions than in training: ",
                                           [NOT_SERVED] = "Only in training: ",
                                           [NOT_TRAINED] = "Only in serving: "};
    for (size_t i = 0; i < json_array_size(differences); i++) {
        const json_t *difference = json_array_get(differences, i);
        enum difference kind = kind_of(difference);
        if (i && kind == kind_of(json_array_get(differences, i - 1)))
            buf_add(out, SLICE(", "));
        else
            buf_printf(out, "%s%s", i ? ". " : "", openings[kind]);
        buf_printf(out, "%s %s", json_get_string(difference, "package"),
                   json_get_string(difference, kind == NOT_SERVED ? "training" : "serving"));
        if (kind == OTHER_VERSION)
            buf_printf(out, " (trained with %s)", json_get_string(difference, "training"));
    }
    if (json_array_size(differences))
        buf_add_char(out, '.');
}
