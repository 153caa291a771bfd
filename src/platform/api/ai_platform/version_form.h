/* version_form.h: a Version as a caller writes it, and the Vertex messages that it stands for. */
#pragma once
#include "platform/api/ai_platform/adapter.h"

/* It points into the request's body. What that leaves out is NULL. */
struct version_form {
    const char *name, *description, *deployment_uri, *service_account, *machine_type;
    const char *framework, *runtime_version, *python_version;
    json_t *labels, *auto_scaling, *manual_scaling, *container, *routes, *accelerator;
};

/* Fails with UNIMPLEMENTED for what cannot work here. */
MUST_USE bool version_form_read(const struct own_request *request, struct version_form *form,
                                struct err *err);

/* A new Model. Without a framework or a container, the image follows from the files' names. */
MUST_USE json_t *version_form_model(const struct scope *scope, const struct version_form *form,
                                    struct err *err);

/* New DedicatedResources that have only what the form says. */
MUST_USE json_t *version_form_resources(const struct version_form *form, struct err *err);
