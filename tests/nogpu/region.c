#include "region.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

/* Overlapping regions compare equal, so a region of one byte finds the one around it. */
static int compare(const void *left, const void *right)
{
    const struct region *a = left;
    const struct region *b = right;
    if ((uintptr_t)a->start + a->size <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->size <= (uintptr_t)a->start;
}

static struct region *containing(const void *address)
{
    struct region byte = {.start = (char *)address, .size = 1, .kind = REGION_DEVICE};
    struct region **node = tfind(&byte, &tree, compare);
    return node ? *node : NULL;
}

bool region_add(struct region region)
{
    struct region *copy = malloc(sizeof(*copy));
    if (!copy)
        return false;
    *copy = region;

    pthread_mutex_lock(&lock);
    struct region **node = tsearch(copy, &tree, compare);
    bool added = node && *node == copy;
    pthread_mutex_unlock(&lock);
    if (!added)
        free(copy);
    return added;
}

bool region_find(const void *address, struct region *out)
{
    pthread_mutex_lock(&lock);
    const struct region *region = containing(address);
    if (region)
        *out = *region;
    pthread_mutex_unlock(&lock);
    return region != NULL;
}

bool region_remove(const void *start, unsigned kinds, struct region *out)
{
    pthread_mutex_lock(&lock);
    struct region *region = containing(start);
    bool matches = region && region->start == start && (region->kind & kinds);
    if (matches) {
        *out = *region;
        tdelete(region, &tree, compare);
        free(region);
    }
    pthread_mutex_unlock(&lock);
    return matches;
}
