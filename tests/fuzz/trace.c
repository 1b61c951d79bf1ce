#include "trace.h"

#include <stdlib.h>
#include <string.h>

enum { STACK_DEPTH = 3, MAX_COPIED_WORDS = 16, MAX_WORDS_OF_A_SITE = 4096 };

struct buffer {
    uintptr_t start;
    addr_t address;
};

static struct trace *current;
static bool busy;
static VEC(struct buffer) buffers;
static struct map by_page; /* one of our pages, to the buffer that starts in it */

void trace_into(struct trace *trace)
{
    current = trace;
    buffers.count = 0;
    map_free(&by_page);
}

void trace_page(const void *buffer, addr_t address)
{
    if (!current)
        return;
    busy = true;
    map_put(&by_page, (uintptr_t)buffer / TARGET_PAGE, buffers.count);
    vec_push(&buffers, (struct buffer){(uintptr_t)buffer, address});
    busy = false;
}

void trace_ignore_all(struct trace *trace)
{
    vec_each (site, &trace->sites) {
        vec_each (word, &site->words)
            map_put(&trace->ignored, *word, 0);
        free(site->words.items);
    }
    trace->sites.count = 0;
    map_free(&trace->by_stack);
    map_free(&trace->seen);
}

static addr_t word_in_target(uintptr_t ours)
{
    uint64_t index;
    for (uintptr_t back = 0; back < 2; back++)
        if (map_get(&by_page, ours / TARGET_PAGE - back, &index) &&
            ours - buffers.items[index].start < TARGET_PAGE)
            return (buffers.items[index].address + ours - buffers.items[index].start) & ~7UL;
    return 0;
}

static __attribute__((noinline)) void note(const void *loaded)
{
    busy = true;
    addr_t word = word_in_target((uintptr_t)loaded);
    if (word && !map_get(&current->ignored, word, NULL)) {
        uint64_t stack = 0, site = current->sites.count;
        void *const *frame = (void *const *)__builtin_frame_address(0);
        for (int i = 0; i <= STACK_DEPTH; i++, frame = (void *const *)frame[0])
            stack = stack * 1000003 + (uintptr_t)frame[1];
        if (!map_get(&current->by_stack, stack, &site)) {
            map_put(&current->by_stack, stack, site);
            vec_push(&current->sites, (struct site){0});
        }
        if (current->sites.items[site].words.count < MAX_WORDS_OF_A_SITE &&
            map_put(&current->seen, site << 48 ^ word, 0))
            vec_push(&current->sites.items[site].words, word);
    }
    busy = false;
}

#define ALSO(size)                                                                                 \
    void on_load##size(const void *loaded) __asm__("__sanitizer_cov_load" #size)                   \
        __attribute__((alias("__sanitizer_cov_load8")))
ALSO(1);
ALSO(2);
ALSO(4);
ALSO(16);
void *checked_copy(void *to, const void *from, size_t size) __asm__("__real___asan_memcpy");

void on_load(const void *loaded)
{
    if (current && !busy)
        note(loaded);
}

void *on_copy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; current && !busy && i < MAX_COPIED_WORDS && 8 * i < size; i++)
        note((const char *)from + 8 * i);
    return checked_copy(to, from, size);
}
