#include "allocator/find.h"

#include "allocator/caching_disabled.h"
#include "allocator/device_layout.h"
#include "allocator/layout.h"
#include "allocator/settings.h"
#include "allocator/uncached_backends.h"
#include "base/size.h"
#include "target/cxx/rtti.h"
#include "target/imports.h"

#include <stdio.h>
#include <string.h>

#define ALLOCATOR_SYMBOL "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define PLUGGABLE "N5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocatorE"

enum { MAX_BACKEND_SIZE = 1 << 20 };

static struct error *explain_absence(struct target *target, struct allocator *allocator)
{
    if (module_mapping(target, "libc10_hip.so")) {
        allocator->state = ALLOCATOR_NO_CUDA;
        return error_new(ERROR_TARGET, "%s runs a ROCm build of PyTorch; gpumem reads CUDA builds.",
                         target->name);
    }
    if (module_mapping(target, "libc10.so")) {
        allocator->state = ALLOCATOR_NO_CUDA;
        return error_new(ERROR_TARGET,
                         "%s has a CPU build of PyTorch (libc10_cuda.so is not loaded).\n"
                         "It holds no GPU memory; `torch.version.cuda` is None for such a build.",
                         target->name);
    }
    allocator->state = ALLOCATOR_NO_PYTORCH;
    return error_new(ERROR_TARGET,
                     "%s has not loaded PyTorch.\nWait for `import torch` or, if it is a launcher, "
                     "take one of the workers that `nvidia-smi` lists.",
                     target->name);
}

/* The backend is a static object whose size is unknown, so the library's end bounds the search for
 * its vector of devices. Returns whether some of a vector's elements were devices. */
static bool find_devices(struct target *target, addr_t backend, struct allocator *allocator)
{
    bool saw_device = false;
    for (addr_t at = backend; at - backend < MAX_BACKEND_SIZE &&
                              module_contains(&allocator->library, at + STL_VECTOR_SIZE);
         at += 8) {
        struct stl_vector vector;
        if (!stl_vector(target, at, &vector) || vector.end - vector.begin > 8UL * MAX_DEVICES)
            continue;
        size_t count = (vector.end - vector.begin) / 8, devices = 0;
        struct device_layout layout;
        for (size_t i = 0; i < count; i++) {
            addr_t device = target_word(target, vector.begin + 8 * i);
            devices += layout_of_device(target, device, &layout);
            saw_device |= layout_has_device_mutex(target, device);
        }
        if (devices) {
            allocator->devices = vector.begin;
            allocator->device_count = count;
            break;
        }
    }
    return saw_device;
}

static struct error *unreadable(struct target *target, struct allocator *allocator)
{
    allocator->state = ALLOCATOR_UNREADABLE;
    return error_new(ERROR_UNPROVED, "cannot read the allocator in %s.\n%s", target->name,
                     target->damage ? target->damage
                                    : "If PyTorch is still loading or the job is inside the "
                                      "allocator, let it run a moment; otherwise this build's "
                                      "layout is new to gpumem.");
}

/* A C++ program that uses the variable has its own copy, to which the library's GOT then points. */
static addr_t find_variable(struct target *target, const struct module *library)
{
    addr_t own = module_symbol(target, library, ALLOCATOR_SYMBOL), slot;
    if (target_word(target, own) ||
        !imports_find_slots(target, library, ALLOCATOR_SYMBOL, &slot, 1))
        return own;
    return target_word(target, slot) ? target_word(target, slot) : own;
}

static struct error *set_state(struct target *target, struct allocator *allocator)
{
    struct error *uncached = caching_check_variable(target, allocator);
    if (uncached) {
        allocator->state = ALLOCATOR_OTHER_BACKEND;
        return uncached;
    }
    allocator->state = allocator->device_count ? ALLOCATOR_READY : ALLOCATOR_UNINITIALISED;
    if (allocator->device_count)
        return NULL;
    return error_new(ERROR_TARGET,
                     "%s has not initialised CUDA, so PyTorch holds no GPU memory there.\n"
                     "Look again once it has made its first CUDA tensor.",
                     target->name);
}

struct error *allocator_find(struct target *target, struct allocator *allocator)
{
    *allocator = (struct allocator){0};
    const struct mapping *mapping = module_mapping(target, "libc10_cuda.so");
    if (!mapping)
        return explain_absence(target, allocator);
    if (module_cpu(target, mapping) != target->cpu) {
        allocator->state = ALLOCATOR_UNREADABLE;
        return error_new(
            ERROR_TARGET,
            "%s runs a build of PyTorch for another CPU architecture; gpumem reads " CPU_NAMES
            " builds, each on its own CPU.",
            target->name);
    }
    addr_t backend;
    if (!module_read(target, mapping, &allocator->library) ||
        !target_read(target, find_variable(target, &allocator->library), &backend, sizeof backend))
        return unreadable(target, allocator);
    if (!backend) {
        allocator->state = ALLOCATOR_LOADING;
        return error_new(ERROR_TARGET, "%s is still loading PyTorch.\nLet it run a moment.",
                         target->name);
    }

    CLEANUP(rtti_free) struct rtti rtti = {.target = target};
    const struct rtti_class *class = rtti_class_of(&rtti, backend);
    if (!class)
        return unreadable(target, allocator);
    snprintf(allocator->backend, sizeof allocator->backend, "%s", class->name);
    allocator->object = backend;
    bool saw_device = false;
    if (strcmp(class->name, "NativeCachingAllocator") == 0) {
        saw_device = find_devices(target, backend, allocator);
    } else if (strcmp(class->name, "CudaMallocAsyncAllocator") == 0) {
        allocator->kind = BACKEND_ASYNC;
        pointers_find_async(target, allocator);
    } else if (rtti_is_a(class, PLUGGABLE) && pointers_find_pluggable(target, allocator)) {
        allocator->kind = BACKEND_PLUGGABLE;
    } else {
        allocator->state = ALLOCATOR_OTHER_BACKEND;
        return error_new(ERROR_TARGET,
                         "%s uses %s, which keeps no list of its blocks that gpumem can trust.\n"
                         "Run the job without change_current_allocator().",
                         target->name, class->name);
    }
    if (!allocator->device_count && (saw_device || target->damage))
        return unreadable(target, allocator);
    if (allocator->devices)
        heap_recognise(target, allocator->devices);
    return set_state(target, allocator);
}

struct error *allocator_check_hooks(struct target *target, const struct allocator *allocator)
{
    if (allocator->kind == BACKEND_NATIVE)
        return allocator_check_caching(target, allocator);
    return error_new(ERROR_TARGET,
                     "%s uses %s, and only PyTorch's native allocator reports each allocation.\n"
                     "Run the job without `backend:` in %s and without "
                     "change_current_allocator().",
                     target->name, allocator->backend, allocator_variable(target));
}

bool allocator_read_counters(struct target *target, const struct allocator *allocator, int index,
                             struct device *device)
{
    *device = (struct device){.index = index};
    if (index < 0 || (size_t)index >= allocator->device_count)
        return false;
    if (allocator->kind != BACKEND_NATIVE)
        return pointers_read_counters(target, allocator, device);
    addr_t address = target_word(target, allocator->devices + 8UL * index);
    struct device_layout layout;
    if (!layout_of_device(target, address, &layout))
        return false;
    layout_read_counters(target, address, &layout, device);
    return true;
}

bool allocator_find_running(struct target *target, struct allocator *allocator)
{
    enum { MAX_LOOKS = 8 };
    for (int looks = 0; looks < MAX_LOOKS; looks++) {
        error_free(allocator_find(target, allocator));
        if (allocator->state != ALLOCATOR_UNREADABLE)
            break;
        target_forget(target);
    }
    return allocator->state == ALLOCATOR_READY;
}

bool allocator_sample_counters(struct target *target, const struct allocator *allocator, int index,
                               struct device *device)
{
    enum { MAX_READS = 20 };
    for (int reads = 0; reads < MAX_READS; reads++) {
        if (allocator_read_counters(target, allocator, index, device) &&
            device->allocated <= device->active && device->active <= device->reserved &&
            device->reserved <= SIZE_LIMIT && device->peak_allocated <= SIZE_LIMIT &&
            device->allocations <= device->active_blocks &&
            device->allocations <= device->allocated)
            return true;
        target_forget(target);
    }
    return false;
}
