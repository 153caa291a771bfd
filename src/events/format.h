/* format.h: TensorBoard's event files, as far as scalars need.
 *
 * A file is a run of records. Each is a length of 8 bytes, its checksum, that many bytes of an
 * Event message, and their checksum. The numbers below are from event.proto, summary.proto and
 * tensor.proto in tensorboard.compat.proto. */
#pragma once
#include "base/crc32c.h"

#define RECORD_HEAD_BYTES ((size_t)12)
#define RECORD_TAIL_BYTES ((size_t)4)

enum { EVENT_WALL_TIME = 1, EVENT_STEP, EVENT_FILE_VERSION, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SESSION_STATUS = 1, SESSION_START = 1 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_TENSOR = 8, VALUE_METADATA = 9 };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1 };
enum { TENSOR_TYPE = 1, TENSOR_CONTENT = 4 };

static inline uint32_t record_checksum(struct slice bytes)
{
    uint32_t crc = crc32c_add(0, bytes);
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}
