#include "guard/guard.h"

#include "guard/place.h"

#include <string.h>

static void put(struct guard_writes *writes, addr_t address, uint64_t word)
{
    vec_push(&writes->words, (struct guard_write){address, word});
}

/* Each write is a round trip to a remote target, so words that are right already are left out. */
static void put_changes(struct target *target, struct guard_writes *writes, addr_t address,
                        const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t wanted, found;
        memcpy(&wanted, (const char *)bytes + at, sizeof wanted);
        if (!target_read(target, address + at, &found, sizeof found) || found != wanted)
            put(writes, address + at, wanted);
    }
}

static addr_t watch_address(const struct guard_place *place, size_t index)
{
    return place->header.state + STATE_WATCHES + index * WATCH_BYTES;
}

static struct error *read_bases(struct target *target, const struct allocator *allocator,
                                const struct watch *watch, struct guard_watch *out)
{
    for (int i = 0; i < GUARD_DEVICES && (size_t)i < allocator->device_count; i++) {
        struct device device;
        if (!allocator_read_counters(target, allocator, i, &device))
            return error_new(ERROR_UNPROVED,
                             "cannot read how much cuda:%d holds now.\nLet the job run a moment, "
                             "and try again.",
                             i);
        if (watch->kind == WATCH_GROWTH)
            out->bases[i] = watch->from_peak ? device.peak_allocated : device.allocated;
        else
            out->bases[i] = watch->from_peak ? device.peak_reserved : device.reserved;
    }
    return NULL;
}

static struct error *put_watch(struct target *target, const struct allocator *allocator,
                               const struct watch *watch, addr_t address, bool is_new_state,
                               struct guard_writes *writes)
{
    if (!watch->tag) {
        put_changes(target, writes, address, &(uint64_t){0}, sizeof(uint64_t));
        return NULL;
    }
    struct guard_watch found,
        wanted = {
            .tag = watch->tag,
            .devices = watch->device == ANY_DEVICE ? UINT16_MAX : 1U << watch->device,
            .kind = watch->kind,
            .amount = watch->amount,
        };
    uint64_t head;
    memcpy(&head, &wanted, sizeof head);
    if (!is_new_state && target_read(target, address, &found, sizeof found) &&
        memcmp(&found, &head, sizeof head) == 0 && found.amount == wanted.amount)
        return NULL;
    bool grows = watch->kind == WATCH_GROWTH || watch->kind == WATCH_RESERVED_GROWTH;
    struct error *error = grows ? read_bases(target, allocator, watch, &wanted) : NULL;
    if (error)
        return error;
    /* The first word switches the watch on and off. */
    put(writes, address, 0);
    put_changes(target, writes, address + sizeof head, (const char *)&wanted + sizeof head,
                sizeof wanted - sizeof head);
    put(writes, address, head);
    return NULL;
}

struct error *guard_install(struct target *target, const struct allocator *allocator,
                            const struct watch watches[GUARD_WATCHES], struct guard_writes *writes)
{
    struct guard_place place;
    struct error *error = guard_place_find(target, &allocator->library, &place);
    for (size_t i = 0; !error && i < GUARD_WATCHES; i++)
        error = put_watch(target, allocator, &watches[i], watch_address(&place, i), !place.written,
                          writes);
    if (error)
        return error;

    addr_t state = place.header.state;
    uint32_t epoch = place.written ? target_u32(target, state + STATE_EPOCH) + 1 : 0;
    put(writes, state + STATE_EPOCH, epoch ? epoch : 1);
    if (!place.written) {
        put(writes, state, GUARD_MAGIC);
        put_changes(target, writes, place.code + sizeof place.header,
                    (const char *)guard_code + sizeof place.header,
                    guard_code_size - sizeof place.header);
        put_changes(target, writes, place.code, &place.header, sizeof place.header);
    }
    for (int hook = 0; hook < GUARD_HOOKS; hook++) {
        addr_t entry = place.code + guard_entries[hook];
        for (size_t i = 0; i < place.hooks[hook].count; i++)
            put_changes(target, writes, place.hooks[hook].slots[i], &entry, sizeof entry);
    }
    return NULL;
}

void guard_remove(struct target *target, struct guard_writes *writes)
{
    struct module library;
    struct guard_place place;
    if (!module_find(target, "libc10_cuda.so", &library) ||
        !guard_place_in_use(target, &library, &place))
        return;
    for (int hook = 0; hook < GUARD_HOOKS; hook++)
        for (size_t i = 0; i < place.hooks[hook].count; i++)
            if (target_word(target, place.hooks[hook].slots[i]) == place.code + guard_entries[hook])
                put(writes, place.hooks[hook].slots[i], place.header.originals[hook]);
    for (size_t i = 0; i < GUARD_WATCHES; i++)
        put_changes(target, writes, watch_address(&place, i), &(uint64_t){0}, sizeof(uint64_t));
}
