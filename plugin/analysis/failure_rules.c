/* Why a request failed, beyond any holder that is to blame. */
#include "analysis/account.h"
#include "analysis/rules.h"
#include "analysis/spell.h"
#include "base/size.h"

/* CUDA's context and its libraries usually take up to this much of a card. */
#define USUAL_OUTSIDE ((uint64_t)1 << 30)
enum { OUTSIDE_PERCENT = 25 };
/* The rest of one segment in each pool, which no setting gives back. */
enum { USUAL_CACHED = 22 << 20 };

/* The owner of the largest block in the segment that has the most cached but cannot be released. */
static const char *pinning_owner(const struct inquiry *inquiry)
{
    const struct snapshot *snapshot = inquiry->snapshot;
    const struct block *pin = NULL;
    uint64_t most = 0;
    vec_each (segment, &snapshot->segments) {
        const struct block *largest = NULL, *blocks = &snapshot->blocks.items[segment->first_block];
        uint64_t idle = 0;
        for (uint32_t i = 0; segment->device == inquiry->device->index && i < segment->block_count;
             i++) {
            if (blocks[i].node == NO_NODE)
                idle += blocks[i].size;
            else if (!largest || blocks[i].size > largest->size)
                largest = &blocks[i];
        }
        if (largest && idle > most) {
            most = idle;
            pin = largest;
        }
    }
    CLEANUP(text_free) struct text path = {0};
    if (!pin || !usage_of(inquiry->usage, pin).has_owner)
        return NULL;
    spell_path(inquiry->paths, pin->node, &path);
    return say(inquiry, "%s", text_string(&path));
}

static void blame_cache(const struct inquiry *inquiry, const struct account *account)
{
    enum obstacle worst = OBSTACLE_SPLIT;
    for (enum obstacle obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++)
        worst = account->fit.unusable[obstacle] > account->fit.unusable[worst] ? obstacle : worst;
    /* Unwinding frees blocks, but moves none to another stream or pool. */
    bool exact = inquiry->failure->moment == FAILURE_NOW;
    if (!exact && account->fit.unusable[worst] < account->cached / 2)
        worst = OBSTACLE_SPLIT;
    const char *owner = pinning_owner(inquiry);
    const char *advice = "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True (PyTorch 2.1 and "
                         "later), which lets the free pieces be given back and joined.";
    if (worst == OBSTACLE_PRIVATE_POOL)
        advice =
            "Delete the CUDA graphs that are no longer replayed, or capture them into one pool.";
    else if (cache_is_expandable(inquiry->snapshot, inquiry->device->index))
        advice = "Segments are already expandable: allocate long-lived tensors before temporary "
                 "ones, or use a smaller batch.";
    add_finding(inquiry,
                (struct finding){
                    .kind = FINDING_FRAGMENTATION,
                    .bytes = account->cached,
                    .owner = owner,
                    .problem = say(inquiry, "A request for %s failed although %s was cached.",
                                   size_text(inquiry->failure->request).text,
                                   size_text(account->cached).text),
                    .evidence = say(inquiry, "Most of that was %s%s%s%s.", obstacle_text(worst),
                                    owner ? ", in segments that live blocks such as " : "",
                                    owner ? owner : "", owner ? " pin" : ""),
                    .advice = advice});
}

static void blame_outside(const struct inquiry *inquiry, const struct account *account)
{
    const struct failure *failure = inquiry->failure;
    add_finding(
        inquiry,
        (struct finding){
            .kind = FINDING_OUTSIDE_ALLOCATOR,
            .bytes = account->outside,
            .problem = say(inquiry, "%s of the card's %s is taken outside PyTorch's allocator.",
                           size_text(account->outside).text, size_text(failure->capacity).text),
            .evidence =
                say(inquiry, "PyTorch had reserved only %s, and %s was free, when it needed %s.",
                    size_text(failure->reserved).text, size_text(failure->free).text,
                    size_text(account->needed).text),
            .advice = "Find the other process with nvidia-smi and stop it, or choose another card. "
                      "If there is none, another library in this process has the memory."});
}

/* What the backend has cached cannot be told from what others have taken. */
static void blame_outside_or_pool(const struct inquiry *inquiry, const struct account *account)
{
    const struct failure *failure = inquiry->failure;
    add_finding(
        inquiry,
        (struct finding){
            .kind = FINDING_OUTSIDE_ALLOCATOR,
            .bytes = account->outside,
            .problem =
                say(inquiry, "%s of the card's %s is in the driver's pool or taken by others.",
                    size_text(account->outside).text, size_text(failure->capacity).text),
            .evidence =
                say(inquiry, "PyTorch had allocated only %s, and %s was free, when it needed %s.",
                    size_text(failure->allocated).text, size_text(failure->free).text,
                    size_text(account->needed).text),
            .advice = "Look for another process with nvidia-smi. If there is none, compare "
                      "torch.cuda.memory_reserved() with what is allocated."});
}

/* The largest of the variables of the failing step: in a running frame, or in its traceback. */
static const struct owner *largest_of_step(const struct inquiry *inquiry)
{
    const struct owner *all = &inquiry->owners->all;
    for (size_t i = 0; i < all->child_count; i++) {
        const struct owner *row = &all->children[i];
        enum step root = inquiry->paths->places[row->node].root;
        bool failed = paths_node(inquiry->paths, row->node)->address == inquiry->failure->exception;
        if (failed && row->child_count && row->children->child_count)
            return row->children->children;
        if (root == STEP_RUNNING_FRAME && inquiry->failure->moment == FAILURE_NOW &&
            bytes_of_row(inquiry, row))
            return row;
    }
    return NULL;
}

static void blame_step(const struct inquiry *inquiry, const struct account *account, bool has_leaks)
{
    const struct failure *failure = inquiry->failure;
    const struct owner *row = largest_of_step(inquiry);
    row = row && is_large(inquiry, row->bytes, 5) ? row : NULL;
    uint64_t saved = bytes_in_category(inquiry, CATEGORY_ACTIVATION);
    const char *advice =
        saved > failure->allocated / 4
            ? "Use a smaller batch, accumulating gradients, or activation checkpointing."
            : "Use a smaller batch, or work through the input in chunks.";
    if (account->limited)
        advice = "Raise the limit from torch.cuda.set_per_process_memory_fraction(): the card "
                 "itself had room.";
    add_finding(
        inquiry,
        (struct finding){
            .kind = FINDING_TRANSIENT_PEAK,
            .bytes = account->needed,
            .owner = row ? row->path : NULL,
            .problem =
                say(inquiry, "%s: this step's own tensors do not fit.",
                    has_leaks ? "Mending the rest would not be enough" : "No leak was found"),
            .evidence = say(inquiry, "It needed %s more with %s allocated.%s",
                            size_text(account->needed).text, size_text(failure->allocated).text,
                            row ? say(inquiry, " Its largest variable is %s, with %s.", row->path,
                                      size_text(row->bytes).text)
                                : say_largest(inquiry)),
            .advice = advice});
}

void blame_failure(const struct inquiry *inquiry)
{
    const struct failure *failure = inquiry->failure;
    struct account account = account_for_failure(inquiry->snapshot);
    uint64_t lacking = account.needed > account.room ? account.needed - account.room : 1,
             leaked = 0;
    vec_each (finding, &inquiry->verdict->findings)
        /* What a past failure's own traceback holds now is not why it failed. */
        if (finding->device == inquiry->device->index &&
            (finding->kind != FINDING_TRACEBACK || failure->moment != FAILURE_PAST))
            leaked += finding->bytes;

    /* A little is always cached, and would make up a small lack by chance. */
    bool fragmented = account.cached >= lacking && account.cached > USUAL_CACHED &&
                      account.cached >= failure->reserved / 20;
    uint64_t usual = USUAL_OUTSIDE < failure->capacity / 4 ? USUAL_OUTSIDE : failure->capacity / 4;
    bool crowded = !account.limited && account.outside > usual &&
                   account.outside - usual >= lacking &&
                   account.outside >= failure->capacity / 100 * OUTSIDE_PERCENT;
    if (fragmented)
        blame_cache(inquiry, &account);
    if (crowded && inquiry->snapshot->backend == BACKEND_NATIVE)
        blame_outside(inquiry, &account);
    else if (crowded)
        blame_outside_or_pool(inquiry, &account);
    if (!fragmented && !crowded && leaked < lacking)
        blame_step(inquiry, &account, leaked);
}
