#include "address_space.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Ranges are powers of two, so that a freed one fits any later request of its order. */
enum { SMALLEST_ORDER = 9, PAGE_ORDER = 12, ALIGNMENT_ORDER = 21, SPACE_ORDER = 44 };

/* Kept on the heap: a link inside the range itself would make its page resident. */
struct spare {
    struct spare *next;
    void *start;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *unused;
static char *end;
static struct spare *spares[SPACE_ORDER];

static size_t bytes_of(int order)
{
    return (size_t)1 << order;
}

static int order_of(size_t size)
{
    int order = SMALLEST_ORDER;
    while (order < SPACE_ORDER && bytes_of(order) < size)
        order++;
    return order;
}

static void map_space(void)
{
    size_t size = bytes_of(SPACE_ORDER);
    char *space = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED)
        return;
    madvise(space, size, MADV_DONTDUMP);
    /* Otherwise a copy of four bytes would make 2 MiB resident. */
    madvise(space, size, MADV_NOHUGEPAGE);
    unused = space;
    end = space + size;
}

static void *take_unused(int order)
{
    if (!unused)
        map_space();
    if (!unused)
        return NULL;

    size_t alignment = bytes_of(order < ALIGNMENT_ORDER ? order : ALIGNMENT_ORDER);
    size_t padding = -(uintptr_t)unused & (alignment - 1);
    if (padding + bytes_of(order) > (size_t)(end - unused))
        return NULL;
    char *start = unused + padding;
    unused = start + bytes_of(order);
    return start;
}

void *address_space_take(size_t size)
{
    int order = order_of(size);
    if (order == SPACE_ORDER)
        return NULL;

    pthread_mutex_lock(&lock);
    struct spare *spare = spares[order];
    if (spare)
        spares[order] = spare->next;
    void *start = spare ? spare->start : take_unused(order);
    pthread_mutex_unlock(&lock);
    free(spare);
    return start;
}

void address_space_give_back(void *start, size_t size)
{
    int order = order_of(size);
    if (order >= PAGE_ORDER)
        address_space_discard(start, bytes_of(order));

    struct spare *spare = malloc(sizeof(*spare));
    if (!spare)
        return;
    pthread_mutex_lock(&lock);
    *spare = (struct spare){.next = spares[order], .start = start};
    spares[order] = spare;
    pthread_mutex_unlock(&lock);
}

void address_space_discard(void *start, size_t size)
{
    madvise(start, size, MADV_DONTNEED);
}
