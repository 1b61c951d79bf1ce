#include "ranks/origin.h"

#include "base/clock.h"

void origin_read(struct target *target, struct snapshot *snapshot)
{
    snapshot->origin =
        (struct origin){.rank = -1, .local_rank = -1, .time = target->live ? clock_wall() : 0};
}
