/* describe.h: the Storage API's part of docs/compatibility.md, from the tables that it runs on. */
#pragma once
#include "base/buf.h"

void storage_api_describe(struct buf *markdown); /* appends the section "## Cloud Storage" */
