/* signer.h: signs JWTs as a client with a service account's key does. Aborts if it fails. */
#pragma once
#include "base/json.h"

/* The caller finishes the buffer. Releases `header` and `claims`. */
struct buf signer_sign(const char *private_pem, json_t *header, json_t *claims);
