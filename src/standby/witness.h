/* witness.h: a library that is preloaded into a standby's Python, and notes which variables native
 * code asks for. While WITNESS_VARIABLE is set, each name goes to WITNESS_FD with a NUL after it.
 */
#pragma once

#define WITNESS_VARIABLE "TRAINYARD_WITNESS"
#define WITNESS_FD 4
