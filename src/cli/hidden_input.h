/* hidden_input.h: a line that is not shown as it is typed. */
#pragma once
#include "base/buf.h"

/* Appends one line of standard input, less its end. The prompt appears only on a terminal. */
void hidden_input_read(const char *prompt, struct buf *line);
