/* multipart_trace.h: what the multipart parser makes of a body, as text to compare. */
#pragma once
#include "base/buf.h"

/* Feeds `first_size` bytes, and then pieces of `piece_size`. Gives "[HEADERS]DATA" for each part,
 * or just "!" and the message if the body is refused. The caller finishes the buffer. */
struct buf multipart_trace(const char *content_type, struct slice body, size_t first_size,
                           size_t piece_size);
