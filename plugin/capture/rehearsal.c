#include "capture/rehearsal.h"

#include "allocator/find.h"
#include "capture/attempt.h"
#include "cpython/stacks.h"
#include "holders/holders.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOMENT_MICROSECONDS = 1000 };

static struct activity count_blocks(struct target *target, const struct allocator *allocator)
{
    struct activity activity = {0};
    target_forget(target);
    for (size_t i = 0; i < allocator->device_count; i++) {
        struct device device;
        if (!allocator_sample_counters(target, allocator, (int)i, &device))
            continue;
        if (device.active_blocks > MAX_BLOCKS)
            activity.is_past_limit = true;
        else
            activity.blocks += device.allocations;
        activity.allocations += device.total_allocations;
    }
    return activity;
}

static bool has_python(struct target *target)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(python_close) struct python python;
    return python_open(target, &snapshot, &python);
}

bool rehearsal_watch(struct target *target, struct activity *activity)
{
    struct allocator allocator;
    if (!allocator_find_running(target, &allocator) || !has_python(target))
        return false;
    uint64_t before = count_blocks(target, &allocator).allocations;
    usleep(MOMENT_MICROSECONDS);
    *activity = count_blocks(target, &allocator);
    activity->allocates = activity->allocations != before;
    return true;
}

void rehearse(struct target *target, unsigned parts)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    target_forget(target);
    error_free(attempt(target, parts | ATTEMPT_REHEARSAL, true, &snapshot));
}

bool rehearse_near(struct target *target)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct error *error = attempt_blocks(target, &snapshot);
    bool has_blocks = !error && !snapshot.incomplete;
    error_free(error);
    CLEANUP(python_close) struct python python;
    if (!python_open(target, &snapshot, &python) || !has_blocks)
        return false;
    python_read_stacks(&python, &snapshot);
    return holders_visit_near(&python, &snapshot);
}

bool rehearse_if_short(struct target *target, unsigned parts, const struct activity *before)
{
    if (getenv("GPUMEM_FULL_WALK") || !rehearse_near(target))
        return false;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    error_free(attempt(target, parts, true, &snapshot));
    struct allocator allocator;
    return allocator_find_running(target, &allocator) &&
           count_blocks(target, &allocator).allocations == before->allocations;
}
