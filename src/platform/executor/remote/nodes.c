#include "platform/executor/remote/nodes.h"

#include <math.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/mem.h"

#define MOST_NODES 100000
#define MOST_CPUS 65536
#define MOST_GIB 1048576
#define MOST_ACCELERATORS 1024
#define LEAST_SHRUNK_BYTES (64 * MIB)

struct entry {
    uint64_t count, accelerator_count;
    double cpus, memory_gib;
    const char *accelerator;
};

static const struct field entry_fields[] = {
    {"count", FIELD_COUNT, offsetof(struct entry, count), true},
    {"cpus", FIELD_NUMBER, offsetof(struct entry, cpus), true},
    {"memory_gib", FIELD_NUMBER, offsetof(struct entry, memory_gib), true},
    {"accelerator", FIELD_TEXT, offsetof(struct entry, accelerator)},
    {"accelerator_count", FIELD_COUNT, offsetof(struct entry, accelerator_count)},
    {0},
};

static bool read_shape(const json_t *object, struct node_shape *shape, struct err *err)
{
    struct entry e = {.accelerator_count = 1};
    if (!fields_read(object, entry_fields, &e, err) ||
        (e.accelerator && !accelerator_check_name(e.accelerator, err)))
        return false;
    if (e.count < 1 || e.count > MOST_NODES || e.cpus < 0.01 || e.cpus > MOST_CPUS ||
        e.memory_gib < 0.01 || e.memory_gib > MOST_GIB || e.accelerator_count > MOST_ACCELERATORS)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "it must be like {count: 4, cpus: 32, memory_gib: 256}, perhaps with "
                       "{accelerator: NVIDIA_L4, accelerator_count: 2}");
    *shape =
        (struct node_shape){(unsigned)e.count, e.cpus, (uint64_t)(e.memory_gib * (double)GIB),
                            .accelerator_count = e.accelerator ? (unsigned)e.accelerator_count : 0};
    snprintf(shape->accelerator, sizeof shape->accelerator, "%s",
             e.accelerator ? e.accelerator : "");
    return true;
}

bool nodes_read(const json_t *list, struct nodes *nodes, struct err *err)
{
    size_t count = json_array_size(list);
    struct node_shape *shapes = NEW_ARRAY(struct node_shape, count + 1);
    for (size_t i = 0; i < count; i++) {
        if (!read_shape(json_array_get(list, i), &shapes[i], err)) {
            free(shapes);
            return err_wrap(err, "nodes[%zu]", i);
        }
    }
    *nodes = (struct nodes){shapes, count};
    return true;
}

json_t *nodes_describe(const struct nodes *nodes)
{
    json_t *list = json_array();
    for (const struct node_shape *s = nodes->shapes; s < nodes->shapes + nodes->count; s++)
        json_array_append_new(list, json_pack("{si sf sf ss* si}", "count", (int)s->count, "cpus",
                                              s->cpus, "memory_gib",
                                              (double)s->memory_bytes / (double)GIB, "accelerator",
                                              *s->accelerator ? s->accelerator : NULL,
                                              "accelerator_count", (int)s->accelerator_count));
    return list;
}

struct capacity nodes_capacity(const struct nodes *nodes)
{
    if (!nodes->count)
        return (struct capacity){MOST_CPUS, MOST_GIB * GIB};
    struct capacity sum = {0};
    for (const struct node_shape *s = nodes->shapes; s < nodes->shapes + nodes->count; s++) {
        sum.cpus += s->count * s->cpus;
        sum.memory_bytes += s->count * s->memory_bytes;
        int kind = accelerator_kind(s->accelerator);
        if (kind >= 0)
            sum.accelerators[kind] += s->count * s->accelerator_count;
    }
    return sum;
}

size_t replicas_in_a_post(const struct replica_plan *replicas, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (replicas[i].http_port || replicas[i].network == NETWORK_OF_GANG)
            return count;
    return 1;
}

struct post post_of(const struct replica_plan *replicas, size_t count)
{
    struct post post = {.machine_type = replicas->machine_type, .replica_count = count};
    for (const struct replica_plan *r = replicas; r < replicas + count; r++) {
        post.cpus += r->cpus;
        post.memory_bytes += r->memory_bytes;
        post.accelerator_count += r->accelerator_count;
        if (r->accelerator_count)
            post.accelerator = r->accelerator;
    }
    return post;
}

static bool has_accelerators(const struct node_shape *node, const struct post *post)
{
    return !post->accelerator_count || (strcmp(node->accelerator, post->accelerator) == 0 &&
                                        node->accelerator_count >= post->accelerator_count);
}

static bool take_room(struct node_shape *node, const struct post *post)
{
    if (!has_accelerators(node, post) || post->cpus > node->cpus + 1e-6 ||
        post->memory_bytes > node->memory_bytes)
        return false;
    node->cpus -= post->cpus;
    node->memory_bytes -= post->memory_bytes;
    node->accelerator_count -= post->accelerator_count;
    return true;
}

static int compare_needs(const void *left, const void *right)
{
    const struct post *a = left, *b = right;
    if (a->accelerator_count != b->accelerator_count)
        return a->accelerator_count > b->accelerator_count ? -1 : 1;
    if (a->cpus != b->cpus)
        return a->cpus > b->cpus ? -1 : 1;
    return (a->memory_bytes < b->memory_bytes) - (a->memory_bytes > b->memory_bytes);
}

/* First fit, the largest first. */
static bool packs(const struct nodes *nodes, const struct replica_plan *replicas, size_t count)
{
    size_t each = replicas_in_a_post(replicas, count), post_count = count / each, room_count = 0;
    struct post *posts = NEW_ARRAY(struct post, post_count);
    for (size_t i = 0; i < post_count; i++)
        posts[i] = post_of(replicas + i * each, each);
    qsort(posts, post_count, sizeof *posts, compare_needs);
    struct node_shape *rooms = NEW_ARRAY(struct node_shape, nodes->count * post_count);
    for (size_t i = 0; i < nodes->count; i++)
        for (size_t n = 0; n < MIN(nodes->shapes[i].count, post_count); n++)
            rooms[room_count++] = nodes->shapes[i];
    size_t packed = 0;
    for (size_t room = 0; packed < post_count && room < room_count;) {
        bool fits = take_room(&rooms[room], &posts[packed]);
        packed += fits;
        room = fits ? 0 : room + 1;
    }
    free(rooms);
    free(posts);
    return packed == post_count;
}

/* Of those with its accelerators, the one on which it would lose least; or NULL. */
static const struct node_shape *best_node(const struct nodes *nodes, const struct post *post)
{
    const struct node_shape *best = NULL;
    double most = -1;
    for (const struct node_shape *s = nodes->shapes; s < nodes->shapes + nodes->count; s++) {
        double kept = fmin(1, s->cpus / fmax(post->cpus, 1e-3)) *
                      fmin(1, (double)s->memory_bytes / fmax((double)post->memory_bytes, 1));
        if (has_accelerators(s, post) && kept > most) {
            best = s;
            most = kept;
        }
    }
    return best;
}

/* To what would let `sharers` like it have one node. Clusters hand out whole CPUs and mebibytes. */
static bool shrink_post(const struct nodes *nodes, struct replica_plan *replicas, size_t count,
                        size_t sharers)
{
    struct post post = post_of(replicas, count);
    const struct node_shape *node = best_node(nodes, &post);
    if (!node)
        return false;
    double cpus = fmax(floor(node->cpus / (double)sharers), fmin(node->cpus, 1));
    uint64_t memory_bytes = node->memory_bytes / sharers;
    for (struct replica_plan *r = replicas; r < replicas + count; r++) {
        if (post.cpus > cpus)
            r->cpus = floor(r->cpus / post.cpus * cpus * 1000) / 1000;
        if (post.memory_bytes <= memory_bytes || !r->memory_bytes)
            continue;
        double share = (double)r->memory_bytes / (double)post.memory_bytes;
        r->memory_bytes = (uint64_t)(share * (double)memory_bytes) / MIB * MIB;
        if (r->memory_bytes < LEAST_SHRUNK_BYTES)
            return false;
    }
    return true;
}

static bool shrink(const struct nodes *nodes, struct replica_plan *replicas, size_t count)
{
    size_t each = replicas_in_a_post(replicas, count);
    struct replica_plan *smaller = NEW_ARRAY(struct replica_plan, count);
    bool may_fit = true, fits = false;
    for (size_t sharers = 1; may_fit && !fits && sharers <= count / each; sharers++) {
        memcpy(smaller, replicas, count * sizeof *replicas);
        for (size_t i = 0; may_fit && i < count; i += each)
            may_fit = shrink_post(nodes, smaller + i, each, sharers);
        fits = may_fit && packs(nodes, smaller, count);
    }
    if (fits)
        memcpy(replicas, smaller, count * sizeof *replicas);
    free(smaller);
    return fits;
}

static void append_size(struct err *err, double cpus, uint64_t memory_bytes,
                        const char *accelerator, unsigned accelerator_count)
{
    err_append(err, "%.4g CPUs and %.4g GiB", cpus, (double)memory_bytes / (double)GIB);
    if (accelerator_count)
        err_append(err, " with %u %s", accelerator_count, accelerator);
}

bool nodes_fit(const struct nodes *nodes, struct replica_plan *replicas, size_t count,
               bool may_shrink, struct err *err)
{
    if (!nodes->count || !count || packs(nodes, replicas, count) ||
        (may_shrink && shrink(nodes, replicas, count)))
        return true;
    size_t each = replicas_in_a_post(replicas, count);
    struct post most = post_of(replicas, each);
    for (size_t i = each; i < count; i += each) {
        struct post post = post_of(replicas + i, each);
        if (compare_needs(&post, &most) < 0)
            most = post;
    }
    err_format(err, ERR_FAILED_PRECONDITION, "it can never fit: it asks for ");
    if (count > each)
        err_append(err, "%zu replicas of up to ", count);
    append_size(err, most.cpus, most.memory_bytes, most.accelerator, most.accelerator_count);
    err_append(err, "%s, and the cluster has", count > each ? "" : " on one node");
    for (const struct node_shape *s = nodes->shapes; s < nodes->shapes + nodes->count; s++) {
        err_append(err, "%s %u node%s of ", s == nodes->shapes ? "" : ";", s->count,
                   s->count == 1 ? "" : "s");
        append_size(err, s->cpus, s->memory_bytes, s->accelerator, s->accelerator_count);
    }
    return false;
}
