/* disk.h: reading back what a test wrote, and a disk that fills up. These abort if they fail. */
#pragma once
#include "base/file.h"

struct buf disk_contents(const char *path); /* the caller finishes the buffer */

/* Until disk_unlimit, a write that takes any file past `bytes` fails, as on a full disk. That goes
 * for standard error too, so check results afterwards. */
void disk_limit(size_t bytes);
void disk_unlimit(void);
