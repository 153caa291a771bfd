/* kfp_preamble.h: the shell script that kfp's compiler puts before a Python component's command, to
 * pip-install kfp and the component's packages and then run the rest: `sh -c SCRIPT REST...`. */
#pragma once
#include "base/slice.h"
#include "runner/words.h"

#define KFP_PREAMBLE_WORDS 3
#define KFP_PREAMBLE_MAX_PACKAGES 256

struct kfp_preamble {
    struct words pinned; /* as run_plan's `installs`: those that name only exact releases */
    bool is_all_pinned;  /* the script does no more than those */
};

/* Whether the script is that, word for word, with no index, path or URL among its packages. */
bool kfp_preamble_parse(struct arena *arena, struct slice script, struct kfp_preamble *preamble);
