/* routes.h: the Storage API's methods, and the handlers that the table in routes.c names. */
#pragma once
#include "platform/api/storage/request.h"

struct storage_route {
    const char *name; /* Google's */
    const char *methods;
    /* BUCKET, OBJECT, TO_BUCKET and TO_OBJECT stand for a segment, and with "..." for the rest. */
    const char *path;
    const char *only_with;  /* a parameter, or NAME=VALUE, that the query must have; or NULL */
    const char *permission; /* on the path's bucket; NULL if the handler checks for itself */
    const char *parameters; /* those that it honours, with spaces between */

    /* One of these. The first fills the reply, and can be batched; the second takes over the call.
     */
    bool (*handle)(struct storage_request *r, struct err *err);
    void (*take_over)(struct storage_request *r);
    bool is_own_credential; /* the URL is, so no token is needed */
};

extern const struct storage_route storage_routes[];
extern const size_t storage_route_count;

bool route_is_json_api(const char *path);

/* Picks the route for the request's method, path and query. Fails with UNIMPLEMENTED. */
MUST_USE bool route_find(struct storage_request *r, struct err *err);
/* Does for an authenticated caller all that comes before the handler, bar reading the body. */
MUST_USE bool route_admit(struct storage_request *r, struct err *err);
/* Checks the credential and the route's permission again, for when the body has come. */
MUST_USE bool route_confirm(struct storage_request *r, struct err *err);

/* bucket_routes.c */
bool storage_buckets_insert(struct storage_request *r, struct err *err);
bool storage_buckets_list(struct storage_request *r, struct err *err);
bool storage_buckets_get(struct storage_request *r, struct err *err);
bool storage_buckets_patch(struct storage_request *r, struct err *err);
bool storage_buckets_update(struct storage_request *r, struct err *err);
bool storage_buckets_delete(struct storage_request *r, struct err *err);
bool storage_buckets_get_layout(struct storage_request *r, struct err *err);
bool storage_managed_folders_list(struct storage_request *r, struct err *err);

/* iam_routes.c */
bool storage_buckets_get_policy(struct storage_request *r, struct err *err);
bool storage_buckets_set_policy(struct storage_request *r, struct err *err);
bool storage_buckets_test_permissions(struct storage_request *r, struct err *err);

/* object_routes.c */
bool storage_objects_list(struct storage_request *r, struct err *err);
bool storage_objects_get(struct storage_request *r, struct err *err);
bool storage_objects_patch(struct storage_request *r, struct err *err);
bool storage_objects_update(struct storage_request *r, struct err *err);
bool storage_objects_delete(struct storage_request *r, struct err *err);
bool storage_objects_move(struct storage_request *r, struct err *err);

/* copy_routes.c */
bool storage_objects_copy(struct storage_request *r, struct err *err);
bool storage_objects_rewrite(struct storage_request *r, struct err *err);
bool storage_objects_compose(struct storage_request *r, struct err *err);

void storage_download(struct storage_request *r);         /* download.c */
void storage_upload_media(struct storage_request *r);     /* upload.c */
void storage_upload_multipart(struct storage_request *r); /* upload.c */
void storage_resumable_start(struct storage_request *r);  /* resumable.c */
void storage_resumable_continue(struct storage_request *r);
void storage_resumable_cancel(struct storage_request *r);
void storage_batch(struct storage_request *r); /* batch.c */
