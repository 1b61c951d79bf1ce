/* What PyTorch itself keeps in static variables. They are not exported, so they are known by their
 * shape among a library's zero-initialised data. */
#include "holders/torch/torch.h"

#include "target/module.h"

/* A std::map from a cuBLAS handle and a stream to the workspace's DataPtr. */
static bool link_workspace_map(struct reader *reader, addr_t map)
{
    AUTO_FREE address_list entries = {0};
    if (!stl_tree_elements(reader->target, map, &entries))
        return false;
    bool found = false;
    vec_each (entry, &entries)
        found |=
            link_data_pointer(reader, *entry + 16,
                              (struct link){.step = STEP_WORKSPACE, .name = "<cuBLAS workspaces>"});
    return found;
}

void link_workspaces(struct reader *reader)
{
    /* The maps of cuBLAS and cuBLASLt are declared together, near the end of some 13 MiB. */
    enum { NEIGHBOURHOOD = 4096 };
    addr_t start, end;
    if (!module_static_data(reader->target, "libtorch_cuda.so", &start, &end))
        return;
    CLEANUP(map_free) struct map seen = {0};
    for (addr_t at = end - 8; at >= start; at -= 8) {
        addr_t word = target_word(reader->target, at);
        if (word && target_is_pointer(reader->target, word) &&
            !target_is_code(reader->target, word) && map_put(&seen, word, 0) &&
            link_workspace_map(reader, word) && at - start > NEIGHBOURHOOD)
            start = at - NEIGHBOURHOOD;
    }
}

/* An entry has a weight, its cast copy, and a weak pointer to that same weight. */
static void link_casts(struct reader *reader, const address_list *entries)
{
    struct target *target = reader->target;
    vec_each (entry, entries)
        if (target_word(target, *entry) == target_word(target, *entry + 16) &&
            role_of(reader, target_word(target, *entry + 8)) == ROLE_TENSOR)
            link_counted_pointer(reader, *entry + 8,
                                 (struct link){.step = STEP_CACHE, .name = "<autocast cache>"});
}

/* glibc lists the thread-local blocks of each thread's libraries in a vector, with its length
 * before it. The block that is wanted is known by its size. */
static void link_casts_of_thread(struct reader *reader, addr_t pthread, uint64_t size)
{
    enum { VECTOR = 8, SLOT = 16, MAX_SLOTS = 1024, MAX_PADDING = 128 };
    struct target *target = reader->target;
    addr_t slots = target_word(target, pthread + VECTOR);
    uint64_t count = target_word(target, slots - SLOT);
    for (uint64_t i = 1; i <= count && i < MAX_SLOTS; i++) {
        addr_t block = target_word(target, slots + SLOT * i);
        uint64_t room = malloc_size(target, target_word(target, slots + SLOT * i + 8));
        if (room < size || room > size + size / 4 + MAX_PADDING)
            continue;
        for (addr_t at = block; at < block + size; at += 8) {
            AUTO_FREE address_list entries = {0};
            if (stl_hash_elements(target, at, &entries))
                link_casts(reader, &entries);
        }
    }
}

/* It is a static ska map, or in early releases a thread-local std::unordered_map. */
void link_autocast_cache(struct reader *reader)
{
    enum { MAX_THREAD_LOCALS = 1 << 16 };
    struct target *target = reader->target;
    addr_t start, end;
    struct module library;
    if (!module_find(target, "libtorch_cpu.so", &library) ||
        !module_static_data(target, "libtorch_cpu.so", &start, &end))
        return;
    for (addr_t at = start; at < end; at += 8) {
        AUTO_FREE address_list entries = {0};
        if (target_word(target, at) && ska_elements(target, at, 24, &entries))
            link_casts(reader, &entries);
    }
    for (size_t i = 0; i < library.segment_count; i++) {
        const Elf64_Phdr *segment = &library.segments[i];
        if (segment->p_type != PT_TLS || segment->p_memsz > MAX_THREAD_LOCALS)
            continue;
        vec_each (thread, &reader->python->threads)
            link_casts_of_thread(
                reader, target_word(target, *thread + reader->python->layout.state.pthread),
                segment->p_memsz);
    }
}
