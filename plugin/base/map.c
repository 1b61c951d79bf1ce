#include "base/map.h"

#include "base/memory.h"

#include <stdlib.h>

struct map_entry {
    uint64_t key, value;
};

static struct map_entry *find(const struct map *map, uint64_t key)
{
    size_t mask = ((size_t)1 << map->bits) - 1;
    size_t slot = ((key ^ key >> 17) * 0x9e3779b97f4a7c15U) >> (64 - map->bits);
    while (map->entries[slot].key && map->entries[slot].key != key)
        slot = (slot + 1) & mask;
    return &map->entries[slot];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->bits = old.entries ? old.bits + 1 : 4;
    map->entries = allocate((size_t)1 << map->bits, sizeof *map->entries);
    for (size_t i = 0; old.entries && i < (size_t)1 << old.bits; i++)
        if (old.entries[i].key)
            *find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

bool map_get(const struct map *map, uint64_t key, uint64_t *value)
{
    if (!map->entries)
        return false;
    const struct map_entry *entry = find(map, key);
    if (entry->key && value)
        *value = entry->value;
    return entry->key != 0;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (!key)
        return false;
    if (!map->entries || 3 * map->count >= (size_t)2 << map->bits)
        grow(map);
    struct map_entry *entry = find(map, key);
    bool added = !entry->key;
    *entry = (struct map_entry){key, value};
    map->count += added;
    return added;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

uint64_t map_hash_string(const char *string)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001b3U;
    return hash | 1;
}
