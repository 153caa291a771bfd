/* confidant.h: a replica's secrets, on their way from the server to its command.
 *
 *   server --(a file in memory, as standard input)--> runner --(REPORT_SECRET)--> init process
 *
 * They are in no plan, no file on a disk and no command line. Each is NAME=VALUE. The runner keeps
 * them out of all that it writes down. */
#pragma once
#include "runner/redactor.h"
#include "runner/transcript.h"

/* For the server: a new descriptor that holds them, or -1. */
int confidant_pack(const struct words *secrets, struct err *err);

/* For the runner. One that is all zeros has no secrets, and changes no text. */
struct confidant {
    struct words secrets;
    struct redactor *redactor;
    struct redacted_stream streams[STREAM_ERROR + 1];
    struct buf masked;
};

/* Reads standard input, and leaves /dev/null in its place. */
MUST_USE bool confidant_init(struct confidant *c, struct arena *arena, struct err *err);
void confidant_fini(struct confidant *c);

/* What these return lasts until the next call. */
struct slice confidant_mask_output(struct confidant *c, enum log_stream stream, struct slice bytes);
struct slice confidant_end_output(struct confidant *c, enum log_stream stream);
struct slice confidant_mask_text(struct confidant *c, struct slice text);

struct slice confidant_answer(const struct confidant *c, struct slice question);

/* For the init process: asks for them all, and adds them to its variables. */
void confidant_fetch(struct arena *arena);
