/* apptainer_image.h: `trainyard apptainer-image`. */
#pragma once
#include "cli/command.h"

extern const struct command apptainer_image_command;
