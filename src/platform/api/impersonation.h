/* impersonation.h: generateAccessToken of iamcredentials.googleapis.com, by which someone who may
 * act as a service account borrows a token of its own, for an hour at most. */
#pragma once
#include "platform/api/call.h"

bool impersonation_claims(const struct request_head *head);
void impersonation_serve(struct call *call); /* it authenticates for itself */
