/* services.h: how to reach S3 and Google's Cloud Storage, and with what credentials.
 *
 * All of it is said by the variables that those services' own tools read, and a few of ours:
 *
 *   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, or else AWS_ROLE_ARN with
 *   AWS_WEB_IDENTITY_TOKEN_FILE, or else AWS_PROFILE in the files of HOME/.aws
 *   AWS_REGION, AWS_ENDPOINT_URL, AWS_CA_BUNDLE, AWS_S3_ADDRESSING_STYLE (path or virtual)
 *
 *   TRAINYARD_GOOGLE_BUCKETS         the gs:// buckets that are Google's: names with commas, or *
 *   GOOGLE_APPLICATION_CREDENTIALS   a key's file, or else TRAINYARD_GOOGLE_CREDENTIALS with its
 * text TRAINYARD_GOOGLE_ENDPOINT        in place of https://storage.googleapis.com
 *
 * docs/remote-storage.md has the rest. Nothing is read or dialled until a call needs it.
 * Threads: any number. They share credentials, which are renewed in time, and idle connections. */
#pragma once

struct services;

/* Copies the NAME=VALUE lines, which end in NULL, as `environ` does. Of two with the same name the
 * first counts. No other variable does, except those of proxies and of trusted certificates. */
struct services *services_new(char *const *variables);
void services_free(struct services *services); /* accepts NULL */
