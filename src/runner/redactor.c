#include "runner/redactor.h"

#include "base/mem.h"

enum { ROOT };

/* Stands for the bytes on the way to it, with which some pattern begins. */
struct node {
    uint32_t child, sibling; /* ROOT for none */
    uint32_t fallback;       /* its longest proper suffix that is a node */
    uint32_t depth;
    uint32_t match; /* the size of the longest pattern that it ends in, or 0 */
    char byte;
};

struct redactor {
    struct node *nodes;
    uint32_t count, capacity;
    uint32_t from_root[256]; /* nearly every byte of a log takes this step */
    size_t ring_size;        /* a power of two, above the size of any pattern */
};

struct held_byte {
    char byte;
    uint32_t match; /* the size of the longest that begins here, or 0 */
};

static uint32_t find_child(const struct redactor *r, uint32_t parent, char byte)
{
    if (parent == ROOT)
        return r->from_root[(unsigned char)byte];
    uint32_t child = r->nodes[parent].child;
    while (child && r->nodes[child].byte != byte)
        child = r->nodes[child].sibling;
    return child;
}

static uint32_t add_child(struct redactor *r, uint32_t parent, char byte)
{
    if (r->count == r->capacity) {
        r->capacity *= 2;
        r->nodes = mem_resize(r->nodes, r->count, r->capacity, sizeof *r->nodes);
    }
    struct node *above = &r->nodes[parent];
    r->nodes[r->count] =
        (struct node){.sibling = above->child, .depth = above->depth + 1, .byte = byte};
    if (parent == ROOT)
        r->from_root[(unsigned char)byte] = r->count;
    above->child = r->count;
    return r->count++;
}

static void add_pattern(struct redactor *r, struct slice pattern)
{
    uint32_t at = ROOT;
    for (size_t i = 0; i < pattern.size; i++) {
        uint32_t child = find_child(r, at, pattern.data[i]);
        at = child ? child : add_child(r, at, pattern.data[i]);
    }
    r->nodes[at].match = r->nodes[at].depth;
    while (r->ring_size <= pattern.size)
        r->ring_size *= 2;
}

static void add_escaped(struct redactor *r, struct slice value)
{
    static const char plain[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
    char *text = NEW_ARRAY(char, 2 * value.size + 1), *end = text;
    for (size_t i = 0; i < value.size; i++) {
        const char *special = memchr(plain, value.data[i], sizeof plain - 1);
        if (special)
            *end++ = '\\';
        *end++ = *(special ? &escaped[special - plain] : &value.data[i]);
    }
    add_pattern(r, slice_between(text, end));
    free(text);
}

static void add_value(struct redactor *r, struct slice value)
{
    add_pattern(r, value);
    add_escaped(r, value);
    while (value.size) {
        struct slice line = slice_trim(slice_take_until(&value, '\n'));
        if (line.size >= REDACTOR_LEAST_LINE_BYTES)
            add_pattern(r, line);
    }
}

static uint32_t step(const struct redactor *r, uint32_t state, char byte)
{
    uint32_t next = find_child(r, state, byte);
    while (!next && state != ROOT) {
        state = r->nodes[state].fallback;
        next = find_child(r, state, byte);
    }
    return next;
}

/* In order of depth, since a fallback is always shallower. */
static void link_fallbacks(struct redactor *r)
{
    uint32_t *queue = NEW_ARRAY(uint32_t, r->count);
    for (size_t head = 0, tail = 1; head < tail; head++) {
        uint32_t parent = queue[head];
        for (uint32_t child = r->nodes[parent].child; child; child = r->nodes[child].sibling) {
            struct node *n = &r->nodes[child];
            n->fallback = parent == ROOT ? ROOT : step(r, r->nodes[parent].fallback, n->byte);
            n->match = MAX(n->match, r->nodes[n->fallback].match);
            queue[tail++] = child;
        }
    }
    free(queue);
}

struct redactor *redactor_new(const struct words *values)
{
    struct redactor *r = NEW(struct redactor);
    *r = (struct redactor){NEW(struct node), .count = 1, .capacity = 1, .ring_size = 1};
    for (size_t i = 0; i < values->count; i++)
        add_value(r, slice_trim(slice_of(values->items[i])));
    link_fallbacks(r);
    return r;
}

void redactor_free(struct redactor *r)
{
    if (r)
        free(r->nodes);
    free(r);
}

static struct held_byte *held_at(const struct redactor *r, const struct redacted_stream *s,
                                 uint64_t at)
{
    return &s->held[at & (r->ring_size - 1)];
}

static void release(const struct redactor *r, struct redacted_stream *s, uint64_t until,
                    struct buf *out)
{
    for (; s->released < until; s->released++) {
        const struct held_byte *held = held_at(r, s, s->released);
        if (s->released >= s->hidden_until)
            buf_add(out, held->match ? SLICE(REDACTOR_STARS) : (struct slice){&held->byte, 1});
        s->hidden_until = MAX(s->hidden_until, s->released + held->match);
    }
}

void redactor_feed(const struct redactor *r, struct redacted_stream *s, struct slice bytes,
                   struct buf *out)
{
    if (!s->held)
        s->held = NEW_ARRAY(struct held_byte, r->ring_size);
    for (size_t i = 0; i < bytes.size; i++) {
        *held_at(r, s, s->taken++) = (struct held_byte){bytes.data[i]};
        s->state = step(r, s->state, bytes.data[i]);
        const struct node *n = &r->nodes[s->state];
        if (n->match)
            held_at(r, s, s->taken - n->match)->match = n->match;
        release(r, s, s->taken - n->depth, out);
    }
}

void redactor_finish(const struct redactor *r, struct redacted_stream *s, struct buf *out)
{
    release(r, s, s->taken, out);
    free(s->held);
    *s = (struct redacted_stream){0};
}
