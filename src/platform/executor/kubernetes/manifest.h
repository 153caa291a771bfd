/* manifest.h: the objects that stand for a gang: a Secret, and an Indexed Job for each run of posts
 * that are alike.
 *
 *     a pod    "outpost"   our image; it runs our program and mapped images by itself
 *              "image-N"   for the post's Nth replica, if that has an image of its own. Its entry
 *                          point is our runner, which "furnish" has put there; see runner/pod.h
 *
 * No command, argument, variable or credential of a user's is in a Job. */
#pragma once
#include "platform/executor/kubernetes/config.h"

#define SITE_LABEL "trainyard/site"
#define GANG_LABEL "trainyard/gang"
#define FIRST_POST_NOTE "trainyard/first-post" /* annotations, of Jobs and of their pods */
#define POST_COUNT_NOTE "trainyard/posts"      /* of the whole gang */

#define OUTPOST_CONTAINER "outpost"
#define POD_BUCKETS "/buckets" /* holds the project's folder, if there is a volume for it */
#define POD_CACHE "/cache"

struct gang_name {
    char text[48];
};

/* Its Secret's name, its label's value, and how its Jobs' names begin. */
struct gang_name manifest_gang_name(const char *site_id, const char *gang);

struct blueprint {
    const struct kube_config *config;
    const char *site_id;
    const struct cluster_order *order;
    /* For images of users' own: {REFERENCE: {"name", "description"}}, where a registry has told. */
    const json_t *images;
    const json_t *accelerator_labels; /* as survey_nodes gives them; may be NULL */
    bool diagnoses;                   /* the outposts only say what they find */
};

json_t *manifest_secret(const struct blueprint *b);

/* A new array. */
json_t *manifest_jobs(const struct blueprint *b);
