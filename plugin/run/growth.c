#include "run/growth.h"

#include <stdio.h>

static bool swap_tally(int file, const struct tally *now, struct tally *earlier)
{
    FILE *kept = fdopen(file, "r+");
    if (!kept)
        return false;
    fseek(kept, 0, SEEK_SET);
    bool known = tally_read(earlier, kept);
    fseek(kept, 0, SEEK_SET);
    tally_write(now, kept);
    fclose(kept);
    return known;
}

void growth_measure(const struct errand *errand, const struct snapshot *snapshot,
                    struct growth *growth)
{
    const struct watch_message *message = &errand->frozen->message;
    CLEANUP(tally_free) struct tally earlier = {0}, now = {0};
    struct error *error = tally_init(&now, snapshot, ALL_DEVICES);
    growth->is_known = !error && swap_tally(errand->earlier, &now, &earlier);
    error_free(error);
    if (growth->is_known)
        changes_init(&growth->changes, &earlier, &now, message->device);
    growth->is_unbroken = errand->outcome->withdrawals == message->count;
    errand->outcome->withdrawals = message->count;
}

static bool has_plain_tensor(const struct usage *usage, int device, uint64_t size)
{
    const struct snapshot *snapshot = usage->paths.snapshot;
    vec_each (block, &snapshot->blocks) {
        if (snapshot->segments.items[block->segment].device != device || block->node == NO_NODE ||
            block->size < size)
            continue;
        struct block_usage use = usage_of(usage, block);
        if (use.category == CATEGORY_TENSOR && use.tensor)
            return true;
    }
    return false;
}

/* As torch.cat([all, new]) makes it. No single snapshot shows that, so no finding blames it.
 * While a model is built, the block being allocated and the layer in hand seem to swell too. */
static bool a_tensor_swells(const struct growth *growth, const struct usage *usage, int device,
                            uint64_t rise)
{
    vec_each (change, &growth->changes.list)
        if (change->path && change->path[0] != '<' && !change->amount.blocks &&
            change->amount.bytes >= (int64_t)rise / 2)
            return growth->is_unbroken && has_plain_tensor(usage, device, rise);
    return false;
}

bool growth_is_early_leak(const struct errand *errand, const struct growth *growth,
                          const struct usage *usage, const struct verdict *verdict)
{
    const unsigned leaks = 1 << FINDING_GRAPH_RETAINED | 1 << FINDING_CONTAINER |
                           1 << FINDING_TRACEBACK | 1 << FINDING_GARBAGE |
                           1 << FINDING_VIEW_PINS_STORAGE | 1 << FINDING_WORKSPACE;
    int device = errand->frozen->message.device;
    uint64_t rise = errand->plan->growth, blamed = 0, *before = &errand->outcome->blamed[device];
    vec_each (finding, &verdict->findings)
        if (finding->device == device && leaks >> finding->kind & 1)
            blamed += finding->bytes;
    bool blames_more = blamed >= rise && blamed >= *before + rise / 2;
    if (!(blames_more || a_tensor_swells(growth, usage, device, rise)) ||
        frozen_is_withdrawn(errand->frozen))
        return false;
    *before = blamed;
    return true;
}
