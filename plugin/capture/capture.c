#include "capture/capture.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/size.h"
#include "capture/attempt.h"
#include "capture/card_processes.h"
#include "capture/short_pause.h"
#include "snapshot/unfold.h"
#include "target/memory_cap.h"

#include <time.h>

/* A busy job spends a good part of its time inside the allocator, but never for long. */
enum { MAX_ATTEMPTS = 40, RETRY_NANOSECONDS = 250000 };

/* An operator that was running when the pause began may have changed what was read. Any allocation
 * or free shows in the counters. */
static struct error *check_unchanged(struct target *target, const struct snapshot *snapshot)
{
    CLEANUP(snapshot_free) struct snapshot now = {0};
    target_forget(target);
    struct error *error = attempt_blocks(target, &now);
    bool same = now.devices.count == snapshot->devices.count;
    for (size_t i = 0; same && i < now.devices.count; i++) {
        const struct device *before = &snapshot->devices.items[i], *after = &now.devices.items[i];
        same = before->proved == after->proved && before->allocated == after->allocated &&
               before->total_allocations == after->total_allocations;
    }
    if (error || same)
        return error;
    return error_new(ERROR_UNPROVED,
                     "another thread kept allocating while %s was being read.\n"
                     "Ask when that thread is idle, or from a shell with --pid.",
                     target->name);
}

/* Reads the target within a pause, whose length is added to `paused`. */
static struct error *read_in_pause(struct target *target, unsigned parts, struct snapshot *snapshot,
                                   uint64_t *paused)
{
    bool moves = target->source->pause;
    for (int tries = 1;; tries++) {
        *snapshot = (struct snapshot){0};
        bool last = !moves || tries == MAX_ATTEMPTS;
        struct error *error = target_pause(target);
        if (!error)
            error = attempt(target, parts, last, snapshot);
        if (!error && target->runs_operators && parts & CAPTURE_BLOCKS)
            error = check_unchanged(target, snapshot);
        /* While Python stays paused, each running operator ends and no other starts. */
        bool stays_paused = target->runs_operators && !last && attempt_is_unproved(error, snapshot);
        struct error *moved = stays_paused ? NULL : target_resume(target);
        *paused += moves ? clock_steady() - target->paused_at : 0;
        if (moved) {
            error_free(error);
            snapshot_free(snapshot);
            *snapshot = (struct snapshot){0};
            error = moved;
        }
        progress_clear();
        if (last || !attempt_is_unproved(error, snapshot))
            return error;
        error_free(error);
        snapshot_free(snapshot);
        nanosleep(&(struct timespec){.tv_nsec = (long)tries * RETRY_NANOSECONDS}, NULL);
    }
}

struct error *capture(struct target *target, unsigned parts, struct snapshot *snapshot)
{
    uint64_t paused = 0;
    *snapshot = (struct snapshot){0};
    struct error *error = memory_cap_check();
    if (error)
        return error;
    if ((parts & CAPTURE_HOLDERS) != CAPTURE_HOLDERS ||
        !short_pause_read(target, parts, snapshot, &paused, &error))
        error = read_in_pause(target, parts, snapshot, &paused);
    snapshot->paused_microseconds = paused;
    target_forget(target);
    if (snapshot->graph.nodes.count && !(parts & CAPTURE_FOLDED))
        snapshot_unfold(snapshot);
    if (!error && (parts & CAPTURE_PROCESSES) == CAPTURE_PROCESSES) {
        card_processes_read(snapshot);
        if (target->source->pause)
            card_processes_recheck(target, snapshot);
    }
    snapshot_add_diagnostic(snapshot, "read", "%s of %s", size_text(target->bytes_read).text,
                            target->name);
    return error;
}

struct error *capture_check_device(const struct snapshot *snapshot, int device)
{
    if (device < (int)snapshot->devices.count)
        return NULL;
    return error_new(ERROR_USAGE,
                     "there is no cuda:%d: the job sees %zu device%s.\nNumber them as the job "
                     "does, from 0 within its CUDA_VISIBLE_DEVICES.",
                     device, snapshot->devices.count, plural(snapshot->devices.count));
}
