/* progress_bar.h: training's progress on standard error: a bar on a terminal, and elsewhere a line
 * every few seconds. */
#pragma once
#include "engine/train/progress.h"

struct progress_bar {
    struct observer observer;
    bool on_terminal, drawn;
    double next_output;
    enum algorithm algorithm;
};

void progress_bar_init(struct progress_bar *bar);
void progress_bar_erase(struct progress_bar *bar);
