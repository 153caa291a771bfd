#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

__attribute__((format(printf, 2, 0))) static void write_line(const char *prefix, const char *format,
                                                             va_list args)
{
    char message[2 * KIB];
    vsnprintf(message, sizeof message, format, args);

    struct buf line = BUF_WITH_LIMIT(16 * KIB);
    if (isatty(STDERR_FILENO))
        buf_add(&line, SLICE("\r\033[K")); /* replaces a progress bar, if one is there */
    buf_add(&line, slice_of(prefix));
    text_add_printable(&line, slice_of(message));
    buf_add_char(&line, '\n');
    fputs(buf_string(&line), stderr);
    buf_fini(&line);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("", format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("warning: ", format, args);
    va_end(args);
}

void log_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line("error: ", format, args);
    va_end(args);
}
