/* shipment.h: a folder of plain files, such as a model's, sent over a link. */
#pragma once
#include "platform/executor/remote/link.h"

/* If it cannot be read, the other side is told why. */
void shipment_send(struct link *l, const char *folder);

/* Fails with UNAVAILABLE if the link breaks. Another try then writes over what this one left. */
MUST_USE bool shipment_receive(struct link *l, const char *folder, struct err *err);
