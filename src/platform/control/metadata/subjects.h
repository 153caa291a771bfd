/* subjects.h: what an artifact stands for, in one spelling, so that those which different writers
 * made for one thing can be found together.
 *
 * A subject is a gs:// URI with no slash at its end, or the stored name of a dataset, an endpoint
 * or a model. A model's has its version: projects/1/locations/us-central1/models/2@3. */
#pragma once
#include "platform/control/metadata/metadata.h"

/* Each gives a new string, or NULL if there is no such subject. A path is gs://... or /gcs/... */
json_t *subject_of_path(struct slice path);
json_t *subject_of_resource(struct txn *t, const char *name); /* a model's alias is resolved */
json_t *subject_of_artifact(struct txn *t, const json_t *artifact);

static inline bool subject_is_file(const char *subject)
{
    return slice_starts_with(slice_of(subject), SLICE("gs://"));
}

/* When the resource of that name was created, or 0. An artifact with a lower id stands for an
 * earlier one, which was deleted. */
int64_t subject_born(struct txn *t, const char *subject);

/* Empty if the store has none. */
struct metadata_name subject_newest_artifact(struct txn *t, const char *store, const char *subject);
