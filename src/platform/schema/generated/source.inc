/* Written by scripts/generate-schema.py; do not edit. From the descriptors in:
 *   google-cloud-aiplatform 2.13.0
 *   google-cloud-logging 3.17.3
 *   google-cloud-resource-manager 1.19.0
 *   googleapis-common-protos 1.76.0
 *   grpc-google-iam-v1 0.14.6
 * They are Copyright Google LLC, under the Apache License, Version 2.0. */
"google-cloud-aiplatform 2.13.0"
