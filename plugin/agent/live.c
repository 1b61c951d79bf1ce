#include "agent/live.h"

#include "agent/system.h"

#include <sys/mman.h>

enum { FIRST_BITS = 12 };

static size_t size_of_table(uint64_t bits)
{
    return sizeof(struct recorded_blocks) + (sizeof(struct recorded_block) << bits);
}

static uint64_t mask_of(const struct recorded_blocks *table)
{
    return ((uint64_t)1 << table->bits) - 1;
}

static uint64_t home_of(const struct recorded_blocks *table, uint64_t address)
{
    return scatter(address / RECORDING_SIZE_UNIT, table->bits);
}

/* The slot that has the address, or the empty one that would. */
static uint64_t find(const struct recorded_blocks *table, uint64_t address)
{
    uint64_t slot = home_of(table, address);
    while (table->slots[slot].address && table->slots[slot].address != address)
        slot = (slot + 1) & mask_of(table);
    return slot;
}

static void fill(struct recorded_block *empty, struct recorded_block block)
{
    empty->time = block.time;
    empty->stack = block.stack;
    empty->units = block.units;
    PUBLISH(empty->address, block.address);
}

static bool grow(struct recording *recording)
{
    struct recorded_blocks *old = recording->blocks;
    uint64_t bits = old ? old->bits + 1 : FIRST_BITS;
    struct recorded_blocks *table = system_map(size_of_table(bits));
    if (!table)
        return false;
    table->bits = bits;
    table->count = old ? old->count : 0;
    for (uint64_t i = 0; old && i <= mask_of(old); i++)
        if (old->slots[i].address)
            table->slots[find(table, old->slots[i].address)] = old->slots[i];
    PUBLISH(recording->blocks, table);
    if (old)
        munmap(old, size_of_table(old->bits));
    return true;
}

void live_expect(const struct recording *recording, uint64_t address)
{
    const struct recorded_blocks *table = recording->blocks;
    if (table)
        __builtin_prefetch(&table->slots[home_of(table, address)], 1);
}

bool live_add(struct recording *recording, struct recorded_block block)
{
    struct recorded_blocks *table = recording->blocks;
    bool may_grow = !table || table->bits < RECORDING_BLOCK_BITS;
    if (may_grow && (!table || table->count > mask_of(table) / 2) && grow(recording))
        table = recording->blocks;
    if (!table || table->count > mask_of(table) / 4 * 3)
        return false;
    table->count++;
    fill(&table->slots[find(table, block.address)], block);
    return true;
}

bool live_take(struct recording *recording, uint64_t address, struct recorded_block *block)
{
    struct recorded_blocks *table = recording->blocks;
    uint64_t hole = table ? find(table, address) : 0;
    if (!table || !table->slots[hole].address)
        return false;
    *block = table->slots[hole];
    PUBLISH(table->slots[hole].address, 0);
    /* Those that were pushed past the hole move back, so no search ends short of them. */
    uint64_t mask = mask_of(table);
    for (uint64_t at = (hole + 1) & mask; table->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].address)) & mask) < ((at - hole) & mask))
            continue;
        fill(&table->slots[hole], table->slots[at]);
        PUBLISH(table->slots[at].address, 0);
        hole = at;
    }
    table->count--;
    return true;
}
