/* offer.h: which trials a client of a study is to get, by Google's rules: first those that it
 * already has, then those that were requested, and then new ones.
 *
 * It reads and changes nothing that is stored. Threads: as advice.h. */
#pragma once
#include "platform/control/tuning/study.h"

struct offer {
    json_t *trials;    /* each with its parameters; one that exists already has its "name" too */
    bool is_exhausted; /* the room or the space has run out */
};

/* `trials` are all the study's, and are used up. `request` has passed vizier_check_suggest. `room`
 * is for new trials. The caller releases `offer->trials` in either case. */
MUST_USE bool offer_make(const struct study *s, json_t *trials, const json_t *request, size_t room,
                         struct offer *offer, struct err *err);
