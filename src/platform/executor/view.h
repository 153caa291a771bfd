/* view.h: works out the mounts that make a sandbox's file system.
 *
 * What is shown appears at its real path. Hidden folders are covered wherever they lie under one
 * that is shown, and only what is shown on purpose inside them comes through. */
#pragma once
#include "platform/executor/host.h"
#include "runner/plan.h"

struct view {
    struct arena *arena;
    const struct host *host;
    struct words mounts; /* in no order, and some of them needless */
};

/* With the system's folders, what pip needs, and the configured binds that are read-only. */
struct view view_begin(struct arena *arena, const struct host *host);

void view_mount(struct view *view, const char *kind, const char *source, const char *target);
/* These pass over what does not exist. `path` keeps working even if it leads through links. */
void view_show(struct view *view, const char *kind, const char *path);
void view_show_software(struct view *view, const char *path); /* even if it is private */
void view_show_prefix(struct view *view, const char *prefix); /* a folder with bin and lib */
void view_show_search_path(struct view *view, const char *search_path);

struct words view_finish(struct view *view);
