/* storage_uris.h: gs:// and s3:// URIs for the commands that train and predict. The server
 * (remote.h) is looked for only once a URI needs it. From then on, signals are caught
 * (base/stop.h). */
#pragma once
#include "cli/command.h"
#include "cli/remote.h"
#include "engine/data/read/dialect.h"
#include "engine/model/model.h"
#include "storage/mirror.h"
#include "storage/source.h"

struct uris {
    struct mirror mirror;
    struct remote remote;
};

void uris_init(struct uris *u);
void uris_fini(struct uris *u); /* removes the temporary copies */

/* command_failed, with URIs in place of the copies' paths. It may follow uris_fini. */
enum exit_status uris_failed(const struct uris *u, struct err *err);

/* model_open, for any name. */
MUST_USE struct model *uris_open_model(struct uris *u, const char *name, struct err *err);

/* source_open, for any name. Close the source in either case. */
MUST_USE bool uris_open_source(struct uris *u, const char *name, struct source *source,
                               struct err *err);

/* Makes `name` one that table_open can read with those options. */
MUST_USE bool uris_fetch_data(struct uris *u, const char *name, struct read_options *options,
                              struct err *err);
