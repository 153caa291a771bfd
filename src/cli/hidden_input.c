#include "cli/hidden_input.h"

#include <stdio.h>
#include <termios.h>
#include <unistd.h>

void hidden_input_read(const char *prompt, struct buf *line)
{
    struct termios before;
    bool is_terminal = tcgetattr(STDIN_FILENO, &before) == 0;
    if (is_terminal) {
        struct termios hidden = before;
        hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
        fputs(prompt, stderr);
    }
    for (int c; !line->failed && (c = getchar()) != EOF && c != '\n';)
        buf_add_char(line, (char)c);
    if (is_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &before);
}
