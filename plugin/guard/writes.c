#include "guard/writes.h"

#include <string.h>

void guard_put(struct guard_writes *writes, addr_t address, uint64_t word)
{
    vec_push(&writes->words, (struct guard_write){address, word});
}

void guard_put_changes(struct target *target, struct guard_writes *writes, addr_t address,
                       const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t wanted, found;
        memcpy(&wanted, (const char *)bytes + at, sizeof wanted);
        if (!target_read(target, address + at, &found, sizeof found) || found != wanted)
            guard_put(writes, address + at, wanted);
    }
}
