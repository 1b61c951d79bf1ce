#include "base/progress.h"

#include "base/clock.h"
#include "base/size.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_MICROSECONDS = 1000000, NEXT_MICROSECONDS = 100000 };

static struct {
    int64_t due; /* 0 before the first call */
    int terminal;
    bool disabled, drawn;
} state;

/* A description of its own, since O_NONBLOCK on stderr's would reach the shell. */
static bool has_terminal(void)
{
    if (!state.terminal && !state.disabled) {
        state.terminal = isatty(STDERR_FILENO)
                             ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                             : -1;
        state.disabled = state.terminal < 0;
    }
    return !state.disabled && tcgetpgrp(state.terminal) == getpgrp();
}

static void draw(const char *line)
{
    if (has_terminal() && write(state.terminal, line, strlen(line)) > 0)
        state.drawn = true;
}

void progress_show(const char *doing, enum progress_unit unit, uint64_t done, uint64_t total)
{
    if (state.disabled)
        return;
    int64_t now = clock_steady();
    if (!state.due)
        state.due = now + FIRST_MICROSECONDS;
    if (now < state.due)
        return;
    state.due = now + NEXT_MICROSECONDS;
    struct short_text (*text)(uint64_t) = unit == PROGRESS_BYTES ? size_text : count_text;
    char line[160];
    snprintf(line, sizeof line, "\rgpumem: %.60s: %s%s%s\033[K", doing, text(done).text,
             total ? " of " : "", total ? text(total).text : "");
    draw(line);
}

void progress_clear(void)
{
    if (state.drawn)
        draw("\r\033[K");
    state.drawn = false;
}

void progress_disable(void)
{
    progress_clear();
    state.disabled = true;
}
