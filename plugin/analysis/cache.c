#include "analysis/cache.h"

#include "base/map.h"

enum {
    MIB = 1 << 20,
    GRANULE = 512,
    SMALL_REQUEST = MIB,
    SMALL_SEGMENT = 2 * MIB,
    OWN_SEGMENT = 10 * MIB, /* a request from here up gets a segment of its own size */
};

static const struct {
    const char *key, *text;
} obstacles[] = {
    {"split", "in pieces that are too small"},
    {"other_stream", "kept for another stream"},
    {"other_pool", "kept for the other size class (up to 1 MiB, or above)"},
    {"private_pool", "in the private pool of a CUDA graph or MemPool"},
    {"above_max_split_size", "in blocks that max_split_size_mb keeps whole"},
    {"pending", "freed, but waiting for another stream"},
};

const char *obstacle_key(enum obstacle obstacle)
{
    return obstacles[obstacle].key;
}

const char *obstacle_text(enum obstacle obstacle)
{
    return obstacles[obstacle].text;
}

static uint64_t round_up(uint64_t size, uint64_t step)
{
    return (size + step - 1) / step * step;
}

static uint64_t round_request(const struct settings *settings, uint64_t size)
{
    if (size < GRANULE)
        return GRANULE;
    unsigned power = 63 - __builtin_clzll(size), interval = power > 20 ? power - 20 : 0;
    uint64_t divisions =
        settings
            ->divisions[interval < LENGTH(settings->divisions) ? interval
                                                               : LENGTH(settings->divisions) - 1];
    if (divisions > 1 && size > GRANULE * divisions)
        return round_up(size, ((uint64_t)1 << power) / divisions);
    return round_up(size, GRANULE);
}

/* OBSTACLE_COUNT if there is none. */
static enum obstacle obstacle_of(const struct snapshot *snapshot, const struct block *block,
                                 addr_t stream, uint64_t size)
{
    const struct segment *segment = snapshot_segment_of(snapshot, block);
    const struct settings *settings = &snapshot->settings;
    if (block->state == BLOCK_PENDING_FREE)
        return OBSTACLE_PENDING;
    if (segment_is_private(segment))
        return OBSTACLE_PRIVATE_POOL;
    if (segment->small != (size <= SMALL_REQUEST))
        return OBSTACLE_OTHER_POOL;
    if (segment->stream != stream)
        return OBSTACLE_OTHER_STREAM;
    if (block->size < size)
        return OBSTACLE_SPLIT;
    bool too_large = size < settings->max_split_size ? block->size >= settings->max_split_size
                                                     : block->size - size >= settings->max_rounding;
    return too_large ? OBSTACLE_OVERSIZE : OBSTACLE_COUNT;
}

struct fit cache_fit(const struct snapshot *snapshot, int device, addr_t stream, uint64_t size)
{
    struct fit fit = {.rounded = round_request(&snapshot->settings, size)};
    fit.segment = fit.rounded <= SMALL_REQUEST ? SMALL_SEGMENT
                  : fit.rounded < OWN_SEGMENT  ? snapshot->settings.large_segment
                                               : round_up(fit.rounded, SMALL_SEGMENT);
    vec_each (block, &snapshot->blocks) {
        if (block->state == BLOCK_ALLOCATED ||
            snapshot_segment_of(snapshot, block)->device != device)
            continue;
        enum obstacle obstacle = obstacle_of(snapshot, block, stream, fit.rounded);
        if (obstacle != OBSTACLE_COUNT)
            fit.unusable[obstacle] += block->size;
        else if (!fit.block || block->size < fit.block->size)
            fit.block = block;
        if (obstacle == OBSTACLE_SPLIT && block->size > fit.largest_piece)
            fit.largest_piece = block->size;
    }
    return fit;
}

addr_t cache_failing_stream(const struct snapshot *snapshot, int device, uint64_t size)
{
    enum { MAX_STREAMS_TRIED = 64 };
    CLEANUP(map_free) struct map tried = {0};
    addr_t lowest = UINT64_MAX;
    vec_each (segment, &snapshot->segments)
        if (segment->device == device && segment->stream < lowest &&
            tried.count < MAX_STREAMS_TRIED && map_put(&tried, segment->stream + 1, 0) &&
            !cache_fit(snapshot, device, segment->stream, size).block)
            lowest = segment->stream;
    return lowest;
}

bool cache_is_expandable(const struct snapshot *snapshot, int device)
{
    vec_each (segment, &snapshot->segments)
        if (segment->device == device && segment->expandable)
            return true;
    return false;
}

uint64_t cache_releasable(const struct snapshot *snapshot, const struct segment *segment)
{
    if (segment_is_private(segment) && !segment->abandoned)
        return 0;
    /* It first waits for every pending block. An expandable segment then goes page by page, and any
     * other only as a whole. */
    uint64_t page = !segment->expandable ? segment->size
                    : segment->small     ? SMALL_SEGMENT
                                         : snapshot->settings.large_segment;
    uint64_t bytes = 0, start = 0;
    for (uint32_t i = 0; page && i <= segment->block_count; i++) {
        const struct block *block =
            i < segment->block_count ? &snapshot->blocks.items[segment->first_block + i] : NULL;
        if (block && block->state != BLOCK_ALLOCATED)
            continue;
        uint64_t end = block ? block->address - segment->address : segment->size;
        if (end / page * page > round_up(start, page))
            bytes += end / page * page - round_up(start, page);
        start = block ? end + block->size : end;
    }
    return bytes;
}
