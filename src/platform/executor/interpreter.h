/* interpreter.h: finds Python interpreters from their files alone, since running one to ask it
 * would take longer than starting a job may. */
#pragma once
#include "base/err.h"
#include "runner/words.h"

struct interpreter {
    const char *program; /* the real one, behind links and virtual environments */
    const char *prefix;
    const char *version; /* such as 3.11 */
    const char *venv;    /* the virtual environment by which it was named, or NULL */
    bool sees_prefix;    /* whether the packages under `prefix` are on its path */
};

/* `name` is a path, or a name to look for in the folders of `search_path`. A version manager's shim
 * counts as the interpreter that it stands for. Fails with FAILED_PRECONDITION. */
MUST_USE bool interpreter_find(struct arena *arena, const char *name, const char *search_path,
                               struct interpreter *found, struct err *err);

/* Adds the folders in which it finds packages. `user_home` may be NULL, to leave out the user's. */
void interpreter_add_sites(struct arena *arena, const struct interpreter *python,
                           const char *user_home, struct words *sites);
