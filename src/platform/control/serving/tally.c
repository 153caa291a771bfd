#include "platform/control/serving/tally.h"

#include <math.h>
#include <stdio.h>

#include "base/mem.h"

static const struct count {
    const char *name;
    size_t offset;
    bool is_outcome; /* each request has exactly one */
} counts[] = {
    {"answered", offsetof(struct model_traffic, answered), true},
    {"badRequests", offsetof(struct model_traffic, bad_requests), true},
    {"failed", offsetof(struct model_traffic, failed), true},
    {"turnedAway", offsetof(struct model_traffic, turned_away), true},
    {"retried", offsetof(struct model_traffic, retried)},
    {"merged", offsetof(struct model_traffic, merged)},
};

static const struct percentile {
    const char *name;
    unsigned percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

static uint64_t count_at(const struct model_traffic *traffic, const struct count *count)
{
    return *(const uint64_t *)((const char *)traffic + count->offset);
}

static void add_count(json_t *object, const char *key, uint64_t count)
{
    if (count)
        json_object_set_new(object, key, json_of_count(json_get_count(object, key) + count));
}

/* The last bucket has no bound, and stands for twice the one before it. */
static long long bound_us(size_t bucket)
{
    double seconds = latency_bucket_seconds(bucket);
    return llround(ceil(1e6 * (isinf(seconds) ? 2 * latency_bucket_seconds(bucket - 1) : seconds)));
}

static bool has_started_again(const struct model_traffic *now, const struct model_traffic *before)
{
    bool has_fallen = false;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        has_fallen |= count_at(now, &counts[i]) < count_at(before, &counts[i]);
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        has_fallen |= now->latency[i] < before->latency[i];
    return has_fallen;
}

json_t *tally_since(const struct model_traffic *now, const struct model_traffic *before)
{
    static const struct model_traffic nothing;
    before = has_started_again(now, before) ? &nothing : before;
    json_t *tally = json_object();
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        add_count(tally, counts[i].name, count_at(now, &counts[i]) - count_at(before, &counts[i]));
    if (json_object_size(tally) == 0) {
        json_decref(tally);
        return NULL;
    }
    json_t *latency = json_object();
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        char key[24];
        snprintf(key, sizeof key, "%lld", bound_us(i));
        add_count(latency, key, now->latency[i] - before->latency[i]);
    }
    json_object_set_new(tally, "latency", latency);
    add_count(tally, "microseconds",
              (uint64_t)llround(1e6 * fmax(now->latency_seconds - before->latency_seconds, 0)));
    return tally;
}

void tally_add(json_t *sum, const json_t *tally)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)tally, key, value) {
        if (json_is_object(value) && !json_object_get(sum, key))
            json_object_set_new(sum, key, json_object());
        if (json_is_object(value))
            tally_add(json_object_get(sum, key), value);
        else
            add_count(sum, key, json_get_count(tally, key));
    }
}

struct bucket {
    double seconds;
    uint64_t count;
};

static int compare_buckets(const void *a, const void *b)
{
    double first = ((const struct bucket *)a)->seconds,
           second = ((const struct bucket *)b)->seconds;
    return (first > second) - (first < second);
}

static json_t *summarise(const struct bucket *buckets, uint64_t total, uint64_t microseconds)
{
    json_t *latency = json_pack("{sf}", "mean", round((double)microseconds / (double)total) / 1e6);
    uint64_t seen = buckets->count;
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        while (seen < DIV_CEIL(total * percentiles[i].percent, 100))
            seen += (++buckets)->count;
        json_object_set_new(latency, percentiles[i].name, json_real(buckets->seconds));
    }
    return latency;
}

static void present_latency(const json_t *tally, json_t *shown)
{
    json_t *stored = json_object_get(tally, "latency"), *histogram = json_array(), *value;
    struct bucket *buckets = NEW_ARRAY(struct bucket, json_object_size(stored) + 1);
    size_t count = 0;
    uint64_t total = 0;
    const char *key;
    json_object_foreach(stored, key, value) {
        buckets[count] =
            (struct bucket){(double)strtoll(key, NULL, 10) / 1e6, json_get_count(stored, key)};
        total += buckets[count++].count;
    }
    qsort(buckets, count, sizeof *buckets, compare_buckets);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(histogram, json_pack("{sf so}", "upToSeconds", buckets[i].seconds,
                                                   "count", json_of_count(buckets[i].count)));
    if (total)
        json_object_set_new(shown, "latency",
                            summarise(buckets, total, json_get_count(tally, "microseconds")));
    json_object_set_new(shown, "histogram", histogram);
    free(buckets);
}

json_t *tally_present(const json_t *tally)
{
    json_t *shown = json_pack("{si}", "requests", 0);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        uint64_t count = json_get_count(tally, counts[i].name);
        json_object_set_new(shown, counts[i].name, json_of_count(count));
        add_count(shown, "requests", counts[i].is_outcome ? count : 0);
    }
    present_latency(tally, shown);
    return shown;
}
