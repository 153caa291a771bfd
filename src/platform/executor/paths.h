/* paths.h: paths that live in an arena. */
#pragma once
#include "base/file.h"
#include "runner/words.h"

const char *path_real(struct arena *arena, const char *path); /* without links; NULL if absent */
const char *path_parent(struct arena *arena, const char *path);
bool path_is_within(const char *path, const char *folder); /* or is that folder; by their text */
bool path_is_plain_folder(const char *path); /* and not a link to one, as a job could plant */

struct words path_list(struct arena *arena, const char *search_path); /* its absolute folders */
const char *path_search(struct arena *arena, const char *search_path, const char *program);

/* The files whose names end in `suffix`, and less that, in each visible folder within `folder`. */
struct words paths_in_subfolders(struct arena *arena, const char *folder, const char *suffix);
