#include "platform/executor/images.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/fields.h"
#include "base/file.h"

struct configured_image {
    json_t *requirements;
    const char *python;
};

static const struct field image_fields[] = {
    {"requirements", FIELD_TEXTS, offsetof(struct configured_image, requirements)},
    {"python", FIELD_TEXT, offsetof(struct configured_image, python)},
    {0},
};

static const char *const google_repositories[] = {
    "*-docker.pkg.dev/vertex-ai/training/*",
    "*-docker.pkg.dev/deeplearning-platform-release/gcr.io/*",
    "gcr.io/cloud-aiplatform/training/*",
    "*.gcr.io/cloud-aiplatform/training/*",
    "gcr.io/deeplearning-platform-release/*",
};

static const struct framework {
    const char *prefix; /* of the image's name */
    const char *package;
    const char *first_with_numpy_2; /* older releases install beside NumPy 2, and then break */
    const char *companions[3];
} frameworks[] = {
    {"sklearn-", "scikit-learn", "1.4", {"pandas"}},
    {"scikit-learn-", "scikit-learn", "1.4", {"pandas"}},
    {"xgboost-", "xgboost", "2.1", {"pandas", "scikit-learn"}},
    {"pytorch-", "torch", "2.3", {"numpy", "pandas"}},
    {"tf-", "tensorflow", "2.18", {"pandas"}},
    {"tf2-", "tensorflow", "2.18", {"pandas"}},
    {"base-"},
};

bool images_check(const json_t *images, struct err *err)
{
    if (images && !json_is_object(images) && !json_is_null(images))
        return err_set(err, ERR_INVALID_ARGUMENT, "images must map patterns to their settings");
    const char *pattern;
    json_t *settings;
    json_object_foreach((json_t *)images, pattern, settings) {
        struct configured_image ignored = {0};
        if (!json_is_null(settings) && !fields_read(settings, image_fields, &ignored, err))
            return err_wrap(err, "images: \"%s\"", pattern);
    }
    return true;
}

/* REPOSITORY[:TAG][@DIGEST], where the repository's host may have a port. */
struct reference {
    const char *repository, *tag;
};

static struct reference split_reference(struct arena *arena, const char *image)
{
    char *repository = (char *)word_format(arena, "%.*s", (int)strcspn(image, "@"), image);
    char *colon = strchr(path_name(repository), ':');
    if (colon)
        *colon = '\0';
    return (struct reference){repository, colon ? colon + 1 : ""};
}

bool image_is_built_in(const char *image)
{
    return strcmp(image, BUILT_IN_IMAGE) == 0 || strcmp(image, BUILT_IN_IMAGE ":latest") == 0;
}

static bool look_in_config(struct arena *arena, const json_t *images, const char *image,
                           const char *repository, struct image_entry *entry)
{
    const char *pattern;
    json_t *settings;
    json_object_foreach((json_t *)images, pattern, settings) {
        struct configured_image found = {0};
        struct err err;
        if ((fnmatch(pattern, image, 0) != 0 && fnmatch(pattern, repository, 0) != 0) ||
            (!json_is_null(settings) && !fields_read(settings, image_fields, &found, &err)))
            continue;
        entry->python = found.python;
        for (size_t i = 0; i < json_array_size(found.requirements); i++)
            words_add(arena, &entry->requirements,
                      json_string_value(json_array_get(found.requirements, i)));
        return true;
    }
    return false;
}

/* MAJOR.MINOR from text that begins with two numbers and `separator` between them; or NULL. */
static const char *leading_version(struct arena *arena, const char *text, char separator)
{
    size_t major = strspn(text, "0123456789");
    size_t minor = major && text[major] == separator ? strspn(text + major + 1, "0123456789") : 0;
    return minor ? word_format(arena, "%.*s.%.*s", (int)major, text, (int)minor, text + major + 1)
                 : NULL;
}

static bool look_up_python(struct arena *arena, struct reference image, struct image_entry *entry)
{
    struct slice name = slice_of(image.repository);
    slice_take_prefix(&name, SLICE("docker.io/"));
    slice_take_prefix(&name, SLICE("library/"));
    if (!slice_equal(name, SLICE("python")))
        return false;
    entry->python_version = leading_version(arena, image.tag, '.');
    return true;
}

static void add_requirements(struct arena *arena, const struct framework *f, const char *version,
                             struct words *list)
{
    if (f->package)
        words_add(arena, list,
                  version ? word_format(arena, "%s==%s.*", f->package, version) : f->package);
    if (version && strverscmp(version, f->first_with_numpy_2) < 0)
        words_add(arena, list, "numpy<2");
    words_add_each(arena, list, f->companions);
    WORDS_ADD(arena, list, "google-cloud-aiplatform", "google-cloud-storage", "setuptools",
              "wheel");
}

/* Names are FRAMEWORK-DEVICE[.MAJOR-MINOR][.pyXY], such as tf-cpu.2-14.py310. */
static bool look_up_google(struct arena *arena, const char *repository, struct image_entry *entry)
{
    bool is_google = false;
    for (size_t i = 0; i < COUNT_OF(google_repositories); i++)
        is_google |= fnmatch(google_repositories[i], repository, FNM_PATHNAME) == 0;
    const char *name = path_name(repository), *dot = strchr(name, '.'),
               *python = strstr(name, ".py3");
    for (const struct framework *f = frameworks; is_google && f < frameworks + COUNT_OF(frameworks);
         f++) {
        if (!slice_starts_with(slice_of(name), slice_of(f->prefix)))
            continue;
        const char *version = dot && f->package ? leading_version(arena, dot + 1, '-') : NULL;
        add_requirements(arena, f, version, &entry->requirements);
        if (version) {
            add_requirements(arena, f, NULL, &entry->fallback);
            entry->fallback_note = word_format(
                arena,
                "The image names %s %s, which cannot be had here, so the newest that can is used.",
                f->package, version);
        }
        if (python)
            entry->python_version =
                leading_version(arena, word_format(arena, "3.%s", python + strlen(".py3")), '.');
        return true;
    }
    return false;
}

bool image_look_up(struct arena *arena, const json_t *images, const char *image,
                   struct image_entry *entry)
{
    *entry = (struct image_entry){0};
    struct reference reference = split_reference(arena, image);
    return look_in_config(arena, images, image, reference.repository, entry) ||
           look_up_python(arena, reference, entry) ||
           look_up_google(arena, reference.repository, entry);
}

bool image_has_model_server(const char *image)
{
    static const char *const patterns[] = {
        "*-docker.pkg.dev/vertex-ai/prediction/*",
        "gcr.io/cloud-aiplatform/prediction/*",
        "*.gcr.io/cloud-aiplatform/prediction/*",
        BUILT_IN_IMAGE "/*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], image, FNM_PATHNAME) == 0)
            return true;
    return false;
}
