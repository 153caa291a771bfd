/* describe.h: docs/compatibility.md, from the tables that the server runs on. */
#pragma once
#include "base/buf.h"

/* Appends the whole page. A table that does not fit the descriptors is a bug, and aborts. */
void api_describe(struct buf *markdown);
