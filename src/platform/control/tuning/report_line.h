/* report_line.h: one line of a metric file, as cloudml-hypertune writes it:
 *
 *     {"accuracy": "0.93", "checkpoint_path": "", "global_step": "7", "timestamp": 1.7e9, "trial":
 * "2"}
 *
 * Other programs may give numbers as numbers, several metrics, and nothing else. */
#pragma once
#include "base/json.h"

#define REPORT_LINE_MAX_METRICS 32

struct report_line {
    int64_t step;    /* 0 if it gives none */
    int64_t time_us; /* the same */
    int64_t trial;   /* the same */
    struct {
        const char *name;
        double value; /* need not be finite */
    } metrics[REPORT_LINE_MAX_METRICS];
    size_t count;
    json_t *held; /* which the names point into */
};

/* Fails with INVALID_ARGUMENT. Finish it in either case. */
MUST_USE bool report_line_parse(struct slice text, struct report_line *line, struct err *err);
void report_line_fini(struct report_line *line);
