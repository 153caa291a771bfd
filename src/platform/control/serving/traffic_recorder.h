/* traffic_recorder.h: takes the router's counts to the history (traffic_history.h).
 *
 * It does so at the end of each span, and sooner when the loop is woken, so a reader calls
 * control_sync for figures that are a moment old. It writes nothing for a model that is idle. It
 * runs before the fleet, to read a leaving model's last counts while the router still has them. */
#pragma once
#include "platform/control/reconciler.h"

extern const struct reconciler traffic_reconciler;
