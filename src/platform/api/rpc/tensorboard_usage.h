/* tensorboard_usage.h: how much a Tensorboard holds, and who reads it. */
#pragma once
#include "platform/api/rpc/names.h"

/* Notes that the caller has read data today, in the Tensorboard that `name` is or lies in. It takes
 * transactions of its own, and writes once a day. */
void tensorboard_note_view(struct call *call, const struct name *name);

json_t *tensorboard_read_usage(struct rpc *rpc, struct err *err);
json_t *tensorboard_read_size(struct rpc *rpc, struct err *err);
