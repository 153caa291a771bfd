/* metric_file.h: follows the file in which a trial reports, and copies each new line into its log.
 *
 * Google's cloudml-hypertune empties the file at each report and writes its last 100 lines again,
 * so a look at it may find nothing, half a line, or lines that were passed on before. Other
 * programs append. The log is on the disk, so no report is lost while the server is down; and only
 * the init process opens the file, with the job's own rights. */
#pragma once
#include "base/buf.h"

#define METRIC_FILE_VARIABLE "CLOUD_ML_HP_METRIC_FILE"
#define METRIC_FILE_NAME "hypertune/output.metrics" /* in /tmp, unless that variable says more */
#define TRIAL_ID_VARIABLE "CLOUD_ML_TRIAL_ID"

#define METRIC_LINE_MARK "trainyard-metric: " /* goes before each line, in the log */
#define METRIC_LINE_MAX_BYTES 4000
#define METRIC_FILE_LOOK_MS 200 /* in case the kernel tells of no change */

struct metric_file {
    const char *path;
    int changes_fd;       /* readable when the file may have changed; may be -1 */
    struct buf seen, now; /* its whole lines, at the last look that had news and at this one */
    bool has_warned;
};

void metric_file_init(struct metric_file *f, const char *path); /* makes its folder */
void metric_file_fini(struct metric_file *f);

/* Once the writers have gone, a last line needs no newline. */
void metric_file_relay(struct metric_file *f, bool is_last_look);

/* The lines at the end of `now` that have been written since `seen`. Both are whole lines. */
struct slice metric_file_news(struct slice seen, struct slice now);
