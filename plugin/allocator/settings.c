/* The allocator's settings. They are not exported, but in every release their sizes come just
 * before a vector of 16 divisions, and a threshold between 0 and 1 just after it. */
#include "allocator/allocator.h"

#include "base/size.h"
#include "target/stl.h"

#include <string.h>

enum { MIB = 1 << 20, LARGE_SEGMENT = 20 * MIB, MAX_SIZES_BEFORE = 4 };

static bool is_size(uint64_t value)
{
    return value == UINT64_MAX || (value >= 2UL * MIB && value % MIB == 0);
}

static bool read_at(struct target *target, addr_t at, struct settings *settings)
{
    struct stl_vector vector;
    double threshold;
    uint64_t divisions[LENGTH(settings->divisions)];
    if (!is_size(target_word(target, at - 8)) || !stl_vector(target, at, &vector) ||
        vector.end - vector.begin != sizeof divisions ||
        !target_read(target, vector.begin, divisions, sizeof divisions) ||
        !target_read(target, at + STL_VECTOR_SIZE, &threshold, sizeof threshold) ||
        !(threshold >= 0 && threshold < 1))
        return false;
    for (size_t i = 0; i < LENGTH(divisions); i++)
        if (divisions[i] & (divisions[i] - 1) || divisions[i] > UINT32_MAX)
            return false;
    memcpy(settings->divisions, divisions, sizeof divisions);

    /* max_split_size was there first, then gained a size after it, and then one before. */
    uint64_t last = target_word(target, at - 8), middle = target_word(target, at - 16);
    uint64_t first = target_word(target, at - 24);
    settings->max_split_size = is_size(middle) ? middle : last;
    settings->max_rounding = is_size(middle) ? last : LARGE_SEGMENT;
    if (is_size(middle) && is_size(first) && first < SIZE_LIMIT)
        settings->large_segment = first;
    return settings->known = true;
}

void allocator_read_settings(struct target *target, struct settings *settings)
{
    *settings = (struct settings){.max_split_size = UINT64_MAX,
                                  .max_rounding = LARGE_SEGMENT,
                                  .large_segment = LARGE_SEGMENT};
    /* They moved from the heap, behind a pointer in libc10_cuda, into libc10. A release that has
     * both uses the former. */
    addr_t start, end;
    module_static_data(target, "libc10_cuda.so", &start, &end);
    for (addr_t at = start; at < end; at += 8) {
        addr_t object = target_word(target, at);
        for (uint64_t i = 1; i < MAX_SIZES_BEFORE && target_is_pointer(target, object); i++)
            if (read_at(target, object + 8 * i, settings))
                return;
    }
    module_static_data(target, "libc10.so", &start, &end);
    for (addr_t at = start; at < end && !read_at(target, at, settings);)
        at += 8;
}
