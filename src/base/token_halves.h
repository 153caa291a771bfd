/* token_halves.h: how a token is shared between MLflow's two variables.
 *
 *     MLFLOW_TRACKING_TOKEN=START~
 *     MLFLOW_TRACKING_URI=URL/mlflow/PROJECT/token-half/END */
#pragma once
#include "base/slice.h"

#define TOKEN_HALF_PATH "token-half/"
#define TOKEN_HALF_MARK "~"
#define TOKEN_END_BYTES ((size_t)24) /* 96 of a token's 192 bits */

static inline bool token_half_is_start(const char *token)
{
    return slice_ends_with(slice_of(token), SLICE(TOKEN_HALF_MARK));
}

static inline bool token_half_is_in(const char *uri)
{
    return strstr(uri, "/" TOKEN_HALF_PATH) != NULL;
}
