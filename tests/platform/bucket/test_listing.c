/* Listings of random trees, page by page, against a sorted array of their names. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/rng.h"
#include "platform/bucket/glob.h"
#include "platform/bucket/listing.h"
#include "support/sample_bucket.h"
#include "support/test.h"

#define MAX_NAMES 80

struct word {
    char text[16];
};

struct model {
    struct word names[MAX_NAMES];
    size_t count;
};

/* Of letters that sort on both sides of the slash, where a naive walk goes wrong. */
static struct word random_word(struct rng *rng, uint64_t most_letters)
{
    static const char *const letters[] = {"a", "a", "-", "0", "/", "/", "\xc3\xa9"};
    struct word word = {""};
    char *end = word.text;
    for (uint64_t count = rng_below(rng, most_letters + 1); count > 0; count--)
        end = stpcpy(end, letters[rng_below(rng, COUNT_OF(letters))]);
    return word;
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(((const struct word *)a)->text, ((const struct word *)b)->text);
}

/* Beside the objects go links and empty folders, which no listing may show. */
static void plant_tree(const struct sample_bucket *s, struct rng *rng, struct model *model)
{
    struct err err;
    struct change only_new = {.conditions.generation_match = {true, 0}};
    for (model->count = 0; model->count < MAX_NAMES;) {
        struct word name = random_word(rng, 7);
        if (!object_check_write(&s->bucket, name.text, &only_new, &err))
            continue;
        struct path path = sample_bucket_path(name.text);
        if (rng_below(rng, 6) == 0) {
            if (name_is_folder(name.text) || symlink("/", path.text) != 0)
                assert_ok(folder_create(path.text, &err) || errno == EEXIST);
            continue;
        }
        if (name_is_folder(name.text) ||
            faccessat(AT_FDCWD, path.text, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            assert_ok(sample_bucket_put(s, name.text, "", NULL, &err));
        else
            sample_bucket_write(name.text, "x");
        model->names[model->count++] = name;
    }
    qsort(model->names, model->count, sizeof *model->names, compare_words);
}

struct result {
    struct buf objects, prefixes;
    size_t entries;
};

static struct result result_new(void)
{
    return (struct result){BUF_WITH_LIMIT(MIB), BUF_WITH_LIMIT(MIB)};
}

static void result_fini(struct result *result)
{
    buf_fini(&result->objects);
    buf_fini(&result->prefixes);
}

static struct result list_model(const struct model *model, const struct listing_query *q)
{
    struct result result = result_new();
    struct slice last_prefix = SLICE("");
    for (size_t i = 0; i < model->count; i++) {
        const char *name = model->names[i].text;
        if (!slice_starts_with(slice_of(name), slice_of(q->prefix)) || strcmp(name, q->start) < 0 ||
            (*q->end && strcmp(name, q->end) >= 0))
            continue;
        const char *cut = *q->delimiter ? strstr(name + strlen(q->prefix), q->delimiter) : NULL;
        struct slice entry = cut ? slice_between(name, cut + strlen(q->delimiter)) : slice_of(name);
        if ((*q->glob && !glob_matches(slice_of(q->glob), entry)) ||
            slice_equal(entry, last_prefix))
            continue;
        result.entries++;
        if (cut) {
            buf_printf(&result.prefixes, "%.*s ", (int)entry.size, entry.data);
            last_prefix = entry;
        }
        if (!cut || (q->include_trailing_delimiter && entry.size == strlen(name)))
            buf_printf(&result.objects, "%s ", name);
    }
    return result;
}

/* `entries` counts the pages. */
static struct result list_bucket(const struct bucket *bucket, struct listing_query q)
{
    struct result result = result_new();
    struct path resume_at = {""};
    do {
        struct listing page = {0};
        struct err err;
        q.resume_at = resume_at.text;
        assert_ok(listing_read(bucket, &q, &page, &err));
        for (size_t i = 0; i < page.object_count; i++)
            buf_printf(&result.objects, "%s ", page.objects[i].name);
        for (size_t i = 0; i < page.prefix_count; i++)
            buf_printf(&result.prefixes, "%s ", page.prefixes[i]);
        resume_at = path_format("%s", page.resume_at ? page.resume_at : "");
        listing_fini(&page);
        result.entries++;
    } while (*resume_at.text);
    return result;
}

static void check_random_query(const struct bucket *bucket, const struct model *model,
                               struct rng *rng)
{
    static const char *const delimiters[] = {"", "/", "/", "/", "-", "a/", "/a"};
    static const char *const globs[] = {"", "", "", "", "a**", "*/", "**/a*", "a/?**", "{a,0}**0"};
    struct word prefix = random_word(rng, rng_below(rng, 4));
    struct word start = random_word(rng, 4 * rng_below(rng, 2));
    struct word end = random_word(rng, 4 * rng_below(rng, 2));
    struct listing_query q = {.prefix = prefix.text, .start = start.text, .end = end.text};
    q.glob = globs[rng_below(rng, COUNT_OF(globs))];
    q.delimiter = delimiters[rng_below(rng, COUNT_OF(delimiters))];
    q.include_trailing_delimiter = rng_below(rng, 2);
    q.max_entries = 1 + rng_below(rng, 12);

    struct result expected = list_model(model, &q), actual = list_bucket(bucket, q);
    if (!slice_equal(buf_slice(&actual.objects), buf_slice(&expected.objects)) ||
        !slice_equal(buf_slice(&actual.prefixes), buf_slice(&expected.prefixes)))
        fail_with("prefix %s, from %s to %s, delimiter %s, glob %s gave\n%s| %s\nand not\n%s| %s",
                  q.prefix, q.start, q.end, q.delimiter, q.glob, buf_string(&actual.objects),
                  buf_string(&actual.prefixes), buf_string(&expected.objects),
                  buf_string(&expected.prefixes));
    assert_int_equal(actual.entries, DIV_CEIL(MAX(expected.entries, 1), q.max_entries));
    result_fini(&expected);
    result_fini(&actual);
}

static void test_random_trees(void **state)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        sample_bucket_open(state);
        const struct sample_bucket *s = *state;
        struct rng rng = {seed};
        struct model model;
        plant_tree(s, &rng, &model);
        for (int i = 0; i < 400; i++)
            check_random_query(&s->bucket, &model, &rng);
        sample_bucket_close(state);
    }
}

/* More names than the walk keeps at once, most of them rolled up so that it must read again. */
static void test_a_large_folder(void **state)
{
    const struct sample_bucket *s = *state;
    struct buf expected = BUF_WITH_LIMIT(MIB);
    sample_bucket_write("first", "");
    for (int i = 0; i < 9000; i++) {
        struct path name = path_format("%02d-%d", i / 100, i);
        assert_int_equal(link(sample_bucket_path("first").text, sample_bucket_path(name.text).text),
                         0);
        if (i % 100 == 0)
            buf_printf(&expected, "%.3s ", name.text);
    }
    struct result actual =
        list_bucket(&s->bucket, (struct listing_query){.delimiter = "-", .max_entries = 1000});
    assert_string_equal(buf_string(&actual.prefixes), buf_string(&expected));
    assert_string_equal(buf_string(&actual.objects), "first ");
    result_fini(&actual);
    buf_fini(&expected);
}

static void test_files_that_no_object_can_name_are_passed_over(void **state)
{
    const struct sample_bucket *s = *state;
    sample_bucket_write("good", "");
    sample_bucket_write("latin/caf\xe9", "");
    sample_bucket_write("line\nbreak/a", "");
    sample_bucket_write(path_format("%0250d/%0250d/%0250d/%0250d/%0250d", 1, 2, 3, 4, 5).text, "");
    for (int rolls_up = 0; rolls_up < 2; rolls_up++) {
        struct listing_query q = {.delimiter = rolls_up ? "/" : "", .max_entries = 10};
        struct result actual = list_bucket(&s->bucket, q);
        assert_string_equal(buf_string(&actual.objects), "good ");
        assert_int_equal(actual.prefixes.size, 0);
        result_fini(&actual);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_trees),
        cmocka_unit_test_setup_teardown(test_a_large_folder, sample_bucket_open,
                                        sample_bucket_close),
        cmocka_unit_test_setup_teardown(test_files_that_no_object_can_name_are_passed_over,
                                        sample_bucket_open, sample_bucket_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
