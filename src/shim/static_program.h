/* static_program.h: /gcs for a statically linked program, such as one in Go, which takes no shim.
 * The best that can be done is to change the arguments /gcs/PATH and NAME=/gcs/PATH.
 * The shim and the runner both do it. It allocates nothing. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* The bytes that the new arguments take, or 0 if the old ones will do. With `searches`, a name
 * without a slash is looked for in PATH. `folder` is what stands for /gcs. */
size_t static_program_room(const char *program, bool searches, char *const *argv,
                           const char *folder);
char *const *static_program_arguments(char *const *argv, const char *folder, void *room);
