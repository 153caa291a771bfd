/* gcs.h: what the server and the /gcs shim agree on. */
#pragma once

#define GCS "/gcs"
#define GCS_VARIABLE "TRAINYARD_GCS" /* the real path of the folder that stands for it */
