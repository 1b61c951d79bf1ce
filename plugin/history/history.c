#include "history/history.h"

void history_read(struct python *python, struct snapshot *snapshot)
{
    (void)python;
    (void)snapshot;
}
