/* damage CORE FIRST_SEED COUNT: answers from a real core with random words of it changed.
 *
 * Built with the sanitizers, so any fault ends it. Prints how many rounds got as far as owners. */
#include "analysis/owners.h"
#include "analysis/usage.h"
#include "analysis/why.h"
#include "commands/capture.h"
#include "output/block.h"
#include "target/core.h"

#include <stdlib.h>

static const struct source *whole;
static uint64_t seed;

static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 31 ^ seed) * 0x9e3779b97f4a7c15U;
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9U >> 8;
}

static size_t read_damaged(struct target *target, addr_t address, void *into, size_t size)
{
    size = whole->read(target, address, into, size);
    uint64_t *words = into, rarity = 64UL << seed % 8;
    for (size_t i = 0; target_mapping(target, address)->writable && i < size / 8; i++) {
        uint64_t chance = mix(address + 8 * i);
        if (chance % rarity)
            continue;
        const uint64_t wrong[] = {0,
                                  UINT64_MAX,
                                  words[i] + 8,
                                  words[i] ^ 1UL << (chance >> 24) % 64,
                                  address + 8 * i,
                                  words[(chance >> 24) % (size / 8)]};
        words[i] = wrong[(chance >> 16) % LENGTH(wrong)];
    }
    return size;
}

static void answer(const struct snapshot *snapshot, FILE *out)
{
    CLEANUP(usage_free) struct usage usage;
    usage_init(&usage, snapshot);
    struct json json = json_begin(out);
    vec_each (block, &snapshot->blocks)
        json_block(&json, NULL, snapshot, &usage, block);
    CLEANUP(owners_free) struct owners owners;
    owners_init(&owners, &usage.paths);
    CLEANUP(why_free) struct why why = {0};
    if (snapshot->graph.nodes.count > 1)
        why_init(&why, &usage.paths, 1 + seed % (snapshot->graph.nodes.count - 1));
}

int main(int count, char **words)
{
    CLEANUP(target_close) struct target *target = NULL;
    if (count != 4 || core_open(words[1], NULL, &target))
        return 2;
    FILE *out = fopen("/dev/null", "we");
    if (!out)
        return 2;
    whole = target->source;
    static struct source damaged;
    damaged = (struct source){.read = read_damaged, .close = whole->close};
    target->source = &damaged;

    unsigned answered = 0;
    uint64_t first = strtoull(words[2], NULL, 10), rounds = strtoull(words[3], NULL, 10);
    for (seed = first; seed < first + rounds; seed++) {
        fprintf(stderr, "seed %lu\n", seed);
        target_forget(target);
        target->damage = NULL;
        CLEANUP(snapshot_free) struct snapshot snapshot = {0};
        error_free(capture(target, CAPTURE_HOLDERS, &snapshot));
        if (snapshot.graph.nodes.count) {
            answer(&snapshot, out);
            answered++;
        }
    }
    fclose(out);
    printf("%u\n", answered);
    return 0;
}
