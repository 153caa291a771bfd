/* image.h: what an engine says of an image that it holds. */
#pragma once
#include "base/buf.h"
#include "runner/words.h"

/* For `image inspect --format`, of podman and Docker alike. It gives one line of words, each a
 * letter and then a value in hex, so nothing that an image's author writes can break it. */
#define IMAGE_MARK "trainyard-image"
#define IMAGE_FORMAT                                                                               \
    IMAGE_MARK " i{{printf \"%x\" .ID}} u{{printf \"%x\" .Config.User}}"                           \
               " w{{printf \"%x\" .Config.WorkingDir}}"                                            \
               "{{range .RepoDigests}} d{{printf \"%x\" .}}{{end}}"                                \
               "{{range .Config.Entrypoint}} e{{printf \"%x\" .}}{{end}}"                          \
               "{{range .Config.Cmd}} c{{printf \"%x\" .}}{{end}}"                                 \
               "{{range .Config.Env}} v{{printf \"%x\" .}}{{end}}"

struct image {
    const char *id;             /* sha256:HEX */
    const char *user, *workdir; /* each may be "" */
    struct words names;         /* REPOSITORY@DIGEST */
    struct words entrypoint, cmd, env;
};

/* `output` may hold other lines too, such as warnings. */
MUST_USE bool image_parse(struct arena *arena, struct slice output, struct image *image,
                          struct err *err);

void image_format(const struct image *image, struct buf *out); /* that line, less its end */

const char *image_digest_in(struct arena *arena, const struct image *image,
                            const char *repository); /* or NULL */
