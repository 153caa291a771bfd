/* profile.h: the settings of one profile in AWS's shared files, ~/.aws/config and credentials. */
#pragma once
#include "base/json.h"

/* A new object of strings. Those nested under s3, in the profile or in the services section that
 * it names, have names such as "s3.endpoint_url". A missing file is an empty one, but a profile
 * that AWS_PROFILE names must exist. */
MUST_USE json_t *aws_profile_load(char *const *variables, struct err *err);

/* Adds one file's sections to `sections`, by titles such as "profile dev". A title of one word is a
 * profile's if `has_bare_titles`, as in the credentials file, or if it is "default". */
MUST_USE bool aws_profile_parse(struct slice text, bool has_bare_titles, json_t *sections,
                                struct err *err);
