#include "storage/s3/xml.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"

#define CDATA_START SLICE("<![CDATA[")
#define CDATA_END SLICE("]]>")
#define MAX_REFERENCE_BYTES 12

enum tag_kind { TAG_NONE, TAG_OPEN, TAG_CLOSE, TAG_EMPTY };

struct tag {
    enum tag_kind kind;
    const char *start;
    struct slice name;
};

/* Returns what comes before `mark`, and leaves what follows it. */
static struct slice take_through(struct slice *rest, struct slice mark)
{
    const char *found = rest->size ? memmem(rest->data, rest->size, mark.data, mark.size) : NULL;
    struct slice head = found ? slice_between(rest->data, found) : *rest;
    *rest = slice_from(*rest, head.size + (found ? mark.size : 0));
    return head;
}

static bool skip_aside(struct slice *rest)
{
    if (slice_take_prefix(rest, SLICE("<!--")))
        take_through(rest, SLICE("-->"));
    else if (slice_take_prefix(rest, CDATA_START))
        take_through(rest, CDATA_END);
    else if (slice_take_prefix(rest, SLICE("<?")) || slice_take_prefix(rest, SLICE("<!")))
        take_through(rest, SLICE(">"));
    else
        return false;
    return true;
}

/* The offset of the ">" that is in no attribute's quotes, or the size. */
static size_t tag_end(struct slice text)
{
    size_t i = 0;
    for (char quote = 0; i < text.size && (quote || text.data[i] != '>'); i++)
        if (quote ? text.data[i] == quote : text.data[i] == '"' || text.data[i] == '\'')
            quote = (char)(quote ? 0 : text.data[i]);
    return i;
}

static struct tag next_tag(struct slice *rest)
{
    do {
        const char *start = rest->size ? memchr(rest->data, '<', rest->size) : NULL;
        if (!start)
            return (struct tag){TAG_NONE};
        *rest = slice_from(*rest, (size_t)(start - rest->data));
    } while (skip_aside(rest));

    size_t end = tag_end(*rest);
    if (end == rest->size)
        return (struct tag){TAG_NONE};
    struct tag tag = {TAG_OPEN, rest->data, {rest->data + 1, end - 1}};
    *rest = slice_from(*rest, end + 1);
    if (slice_take_prefix(&tag.name, SLICE("/")))
        tag.kind = TAG_CLOSE;
    else if (slice_take_suffix(&tag.name, SLICE("/")))
        tag.kind = TAG_EMPTY;
    size_t size = 0;
    while (size < tag.name.size && (unsigned char)tag.name.data[size] > ' ')
        size++;
    tag.name.size = size;
    return tag;
}

bool xml_next(struct slice *rest, struct xml_element *element)
{
    struct tag first = next_tag(rest), last = first;
    *element = (struct xml_element){first.name, {rest->data, 0}};
    if (first.kind != TAG_OPEN)
        return first.kind == TAG_EMPTY;
    for (size_t depth = 1; depth;) {
        last = next_tag(rest);
        if (last.kind == TAG_NONE)
            return false;
        depth += last.kind == TAG_OPEN;
        depth -= last.kind == TAG_CLOSE;
    }
    element->content = slice_between(element->content.data, last.start);
    return slice_equal(first.name, last.name);
}

struct slice xml_child(struct slice content, const char *name)
{
    for (struct xml_element element; xml_next(&content, &element);)
        if (slice_equal(element.name, slice_of(name)))
            return element.content;
    return SLICE("");
}

/* Of what is between "&" and ";". 0 if it stands for no character. */
static long code_point_of(struct slice reference)
{
    static const char *const names[] = {"<lt", ">gt", "&amp", "\"quot", "'apos"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_equal(reference, slice_of(names[i] + 1)))
            return names[i][0];
    if (!slice_take_prefix(&reference, SLICE("#")))
        return 0;
    int base = slice_take_prefix(&reference, SLICE("x")) ? 16 : 10;
    char *end;
    long point = isxdigit((unsigned char)*reference.data) ? strtol(reference.data, &end, base) : 0;
    bool is_character = point > 0 && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
    return is_character && end == reference.data + reference.size ? point : 0;
}

static bool take_reference(struct buf *out, struct slice *rest)
{
    const char *end =
        *rest->data == '&' ? memchr(rest->data, ';', MIN(rest->size, MAX_REFERENCE_BYTES)) : NULL;
    long point = end ? code_point_of(slice_between(rest->data + 1, end)) : 0;
    if (point) {
        text_add_code_point(out, (int)point);
        *rest = slice_from(*rest, (size_t)(end + 1 - rest->data));
    }
    return point != 0;
}

void xml_decode(struct buf *out, struct slice content)
{
    while (content.size) {
        if (slice_take_prefix(&content, CDATA_START)) {
            buf_add(out, take_through(&content, CDATA_END));
        } else if (!skip_aside(&content) && !take_reference(out, &content)) {
            buf_add_char(out, *content.data);
            content = slice_from(content, 1);
        }
    }
}

struct xml_text xml_child_text(struct slice content, const char *name)
{
    struct xml_text out = {""};
    struct buf text = BUF_WITH_LIMIT(2 * sizeof out.text);
    xml_decode(&text, xml_child(content, name));
    if (!text.failed && text.size < sizeof out.text)
        memcpy(out.text, buf_string(&text), text.size);
    buf_fini(&text);
    return out;
}
