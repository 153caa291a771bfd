/* descendants.h: signals for every process below this one, however it has detached.
 * The caller is a subreaper, or the first process of its PID namespace. */
#pragma once

void descendants_signal(int number);
void descendants_end(void); /* kills and reaps until none is left */
