/* xml.h: as much XML as S3 and STS speak, read in place. Attributes, comments and declarations are
 * passed over, and no entity can be defined. */
#pragma once
#include "base/buf.h"

struct xml_element {
    struct slice name, content;
};

/* Takes the next whole element from `*rest`. Says false at the end, or if the element is cut off.
 */
bool xml_next(struct slice *rest, struct xml_element *element);

/* The content of the first element of that name in `content`; empty if there is none. */
struct slice xml_child(struct slice content, const char *name);

/* Appends the text that `content` stands for. A broken reference is left as it is. */
void xml_decode(struct buf *out, struct slice content);

struct xml_text {
    char text[4 * KIB]; /* empty if it would not fit */
};

struct xml_text xml_child_text(struct slice content, const char *name);
