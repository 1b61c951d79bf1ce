#include "capture/short_pause.h"

#include "allocator/device_layout.h"
#include "allocator/find.h"
#include "base/clock.h"
#include "base/proc.h"
#include "base/progress.h"
#include "base/size.h"
#include "capture/attempt.h"
#include "capture/rehearsal.h"
#include "target/copy/plan.h"

#include <unistd.h>

enum { MAX_COPIES = 3, MAX_LOCKED_PAUSES = 12, RETRY_MICROSECONDS = 250 };
/* A heap of up to this size, and so much more for each tensor, is mostly objects. Copying it whole
 * is quicker than finding out which part is needed. */
enum { USUAL_HEAP = 640 << 20, BYTES_OF_TENSOR = 1200 };
/* With more blocks, even the walk from __main__ takes longer than a copy. */
enum { FEW_BLOCKS = 30000 };
/* In groups of pages, for each copy in turn. */
static const unsigned margins[MAX_COPIES] = {2, 8, 32};

struct strategy {
    bool is_rehearsed_idle; /* The same walk will use the same pages again. */
    bool has_everything;
    bool has_few_blocks;
};

static bool choose_pages(struct target *target, unsigned parts, struct strategy *strategy)
{
    struct activity activity;
    /* A refusal takes only the counters, which are quicker to read in the pause. */
    if (!rehearsal_watch(target, &activity) || (activity.is_past_limit && !activity.blocks))
        return false;
    *strategy = (struct strategy){.has_few_blocks = activity.blocks <= FEW_BLOCKS};
    if (strategy->has_few_blocks && !activity.allocates)
        strategy->is_rehearsed_idle = rehearse_if_short(target, parts, &activity);
    if (strategy->is_rehearsed_idle)
        return true;
    uint64_t limit = USUAL_HEAP + BYTES_OF_TENSOR * activity.blocks;
    uint64_t most = target->copy->cap / 8 * 7;
    strategy->has_everything = plan_everything(target, limit < most ? limit : most);
    if (!strategy->has_everything)
        rehearse(target, parts);
    return true;
}

static bool is_inside_allocator(struct target *target)
{
    struct allocator allocator;
    error_free(allocator_find(target, &allocator));
    for (size_t i = 0; allocator.kind == BACKEND_NATIVE && i < allocator.device_count; i++)
        if (layout_locked_by(target, target_word(target, allocator.devices + 8 * i)))
            return true;
    return allocator.state == ALLOCATOR_UNREADABLE;
}

static struct error *resume(struct target *target, uint64_t *paused)
{
    struct error *error = target_resume(target);
    *paused += clock_steady() - target->paused_at;
    return error;
}

/* A copy from the middle of an update would be wasted. But a thread may also wait for long inside
 * the allocator, with everything in order, so in the end any moment will do. */
static struct error *pause_outside_allocator(struct target *target, uint64_t *paused)
{
    for (int tries = 1;; tries++) {
        struct error *error = target_pause(target);
        if (error || tries == MAX_LOCKED_PAUSES || !is_inside_allocator(target))
            return error;
        error = resume(target, paused);
        if (error)
            return error;
        usleep(tries * RETRY_MICROSECONDS);
    }
}

static struct error *take_copy(struct target *target, bool visits_near, uint64_t *paused)
{
    struct error *error = pause_outside_allocator(target, paused);
    if (error) {
        error_free(target_resume(target));
        return error;
    }
    plan_complete(target);
    copy_take(target);
    if (visits_near)
        rehearse_near(target);
    copy_seal(target->copy);
    return resume(target, paused);
}

static bool read_copies(struct target *target, unsigned parts, struct snapshot *snapshot,
                        uint64_t *paused, struct error **error)
{
    struct strategy strategy;
    if (target->copy->cap <= COPY_SPARE_ROOM || !choose_pages(target, parts, &strategy))
        return false;
    for (int copies = 1; copies <= MAX_COPIES && !target->damage; copies++) {
        bool is_sure = copies == 1 && (strategy.is_rehearsed_idle || strategy.has_everything);
        plan_used(target, is_sure ? 0 : margins[copies - 1]);
        if (!copy_make_room(target))
            return false;
        *error = take_copy(target, !is_sure && strategy.has_few_blocks, paused);
        if (*error)
            return true;
        int64_t time = clock_wall();
        *error = attempt(target, parts, false, snapshot);
        /* Without Python, the walk has searched the heap of the running job. */
        if (!attempt_is_unproved(*error, snapshot) && !snapshot->no_names &&
            copy_sufficed(target)) {
            snapshot->origin.time = time;
            snapshot_add_diagnostic(snapshot, "copied", "%s in %d pause%s, and walked afterwards",
                                    size_text(target->copy->taken).text, copies, plural(copies));
            return true;
        }
        error_free(*error);
        *error = NULL;
        snapshot_free(snapshot);
        *snapshot = (struct snapshot){0};
    }
    return false;
}

/* What looked like the job's end may have been an exec, which only a pause can tell. */
static struct error *check_still_running(struct target *target, const char *damage,
                                         uint64_t *paused)
{
    struct error *error = target_pause(target);
    if (!error)
        return resume(target, paused);
    error_free(target_resume(target));
    if (!proc_has_ended(target->pid) && !proc_is_dying(target->pid))
        return error;
    error_free(error);
    return error_new(ERROR_TARGET,
                     "%s cannot be read.\n%s To capture a job as it fails, use `gpumem run`.",
                     target->name, damage);
}

bool short_pause_read(struct target *target, unsigned parts, struct snapshot *snapshot,
                      uint64_t *paused, struct error **error)
{
    if (!copy_attach(target))
        return false;
    bool done = read_copies(target, parts, snapshot, paused, error);
    copy_detach(target);
    progress_clear();
    const char *damage = target->damage;
    target->damage = NULL;
    if (done || !damage)
        return done;
    *error = check_still_running(target, damage, paused);
    return *error != NULL;
}
