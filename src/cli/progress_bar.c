#include "cli/progress_bar.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/report.h"

#define REDRAW_SECONDS 0.08
#define LINE_AT_CHECK_SECONDS 1.0
#define LINE_BETWEEN_CHECKS_SECONDS 15.0
#define BAR_MOST_CELLS 24

static void describe(const struct progress *p, struct buf *out)
{
    if (p->algorithm == ALGORITHM_BOOSTED_TREES)
        buf_printf(out, "round %llu", (unsigned long long)p->step);
    else
        buf_printf(out, "epoch %.1f", p->epoch);
    if (!isnan(p->loss))
        buf_printf(out, "  loss %s", format_figure(p->loss).text);
    if (!isnan(p->validation_loss))
        buf_printf(out, "  val %s", format_figure(p->validation_loss).text);
    buf_printf(out, "  %s rows/s  %s left", format_rate(p->rows_per_second).text,
               format_duration(p->seconds_left).text);
}

/* The bar gives way to the figures on a narrow terminal, and a line never wraps. */
static void draw(const struct progress *p, const char *figures)
{
    struct winsize size;
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    const char *name = algorithm_names[p->algorithm];
    int room = width - 10 - (int)strlen(name) - (int)strlen(figures);
    int cells = CLAMP(room, 0, BAR_MOST_CELLS);

    char bar[BAR_MOST_CELLS + 1] = "", line[512];
    for (int i = 0; i < cells; i++)
        bar[i] = (char)(i < p->fraction * cells ? '#' : '.');
    snprintf(line, sizeof line, "%s [%s] %3.0f%% %s", name, bar, 100 * p->fraction, figures);
    fprintf(stderr, "\r%.*s\033[K", width - 1, line);
}

static void update(void *context, const struct progress *p)
{
    struct progress_bar *bar = context;
    double now = clock_seconds();
    double patience = bar->on_terminal || p->at_check ? 0 : LINE_BETWEEN_CHECKS_SECONDS;
    if (now < bar->next_output + patience && (p->algorithm == bar->algorithm || !p->at_check))
        return;
    bar->algorithm = p->algorithm;
    bar->next_output = now + (bar->on_terminal ? REDRAW_SECONDS : LINE_AT_CHECK_SECONDS);

    struct buf figures = BUF_WITH_LIMIT(KIB);
    describe(p, &figures);
    if (bar->on_terminal)
        draw(p, buf_string(&figures));
    else
        log_info("%s: %s", algorithm_names[p->algorithm], buf_string(&figures));
    bar->drawn = bar->on_terminal;
    buf_fini(&figures);
}

void progress_bar_init(struct progress_bar *bar)
{
    const char *terminal = getenv("TERM");
    *bar = (struct progress_bar){
        .observer = {update, bar},
        .on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

void progress_bar_erase(struct progress_bar *bar)
{
    if (bar->drawn)
        fputs("\r\033[K", stderr);
    bar->drawn = false;
}
