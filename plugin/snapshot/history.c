#include "snapshot/history.h"

#include <stdlib.h>

const struct stack *history_stack(const struct history *history, uint32_t stack)
{
    return stack == NO_STACK ? NULL : &history->stacks.items[stack - 1];
}

const struct frame *history_site(const struct history *history, uint32_t stack)
{
    const struct stack *innermost = history_stack(history, stack);
    for (const struct stack *at = innermost; at; at = history_stack(history, at->caller))
        if (!at->frame.library)
            return &at->frame;
    return innermost ? &innermost->frame : NULL;
}

void history_free(struct history *history)
{
    free(history->stacks.items);
    free(history->events.items);
    free(history->spans.items);
    free(history->peaks.items);
    free(history->peak_shares.items);
    *history = (struct history){0};
}
