/* shelf.h: a node's store of images for Apptainer, which has none. It answers the keeper's `pull`
 * and `inspect` (runner/pull.h) as an engine would, through `trainyard apptainer-image`.
 *
 *     HEX.sif     an image, by its digest; whole, or absent
 *     SUM.tag     the digest that a tag had when it was last pulled
 *
 * Apptainer converts each digest once, and a later pull only asks the registry. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

struct shelf {
    const char *folder;
    struct words apptainer; /* the program and its first arguments */
    const char *login_file; /* like Docker's config.json; may be NULL */
    bool is_insecure;
    const char *local_file; /* a SIF file of the site's, if that is what the image stands for */
};

MUST_USE bool shelf_pull(const struct shelf *shelf, const char *name, struct err *err);
/* Appends a line that image_parse reads. */
MUST_USE bool shelf_describe(const struct shelf *shelf, const char *name, struct buf *out,
                             struct err *err);
