/* endpoint_report.h: endpoints, as the server describes them, shown to people. */
#pragma once
#include "base/json.h"

void endpoint_report_list(const json_t *endpoints);
void endpoint_report_one(const char *server_url, const json_t *endpoint, const json_t *deployments);
void endpoint_report_deployment(const json_t *endpoint, const json_t *deployment);
void endpoint_report_timeline(const json_t *timeline);

/* On standard error, with a line for each package whose version differs. */
void endpoint_warn_of_packages(const json_t *deployment);
