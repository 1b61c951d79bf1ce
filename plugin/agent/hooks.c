/* The two functions that the allocator calls, which a preloaded agent stands in front of. */
#include "agent/watch.h"

#include <dlfcn.h>
#include <stddef.h>

#define USAGE_HOOK "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define OOM_HOOK "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define EXPORTED __attribute__((visibility("default")))

struct c10_device {
    int8_t type, index;
};

EXPORTED void usage_hook(void *address, int64_t size, size_t allocated, size_t reserved,
                         struct c10_device device) __asm__(USAGE_HOOK);
EXPORTED void oom_hook(int64_t size, size_t allocated, size_t reserved,
                       struct c10_device device) __asm__(OOM_HOOK);

static void *original(const char *name)
{
    void *library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
    return library ? dlsym(library, name) : NULL;
}

void usage_hook(void *address, int64_t size, size_t allocated, size_t reserved,
                struct c10_device device)
{
    static __typeof__(usage_hook) *next;
    if (!next)
        next = original(USAGE_HOOK);
    if (device.type == 1)
        watch_usage(address, size, allocated, reserved, device.index);
    if (next)
        next(address, size, allocated, reserved, device);
}

void oom_hook(int64_t size, size_t allocated, size_t reserved, struct c10_device device)
{
    __typeof__(oom_hook) *next = original(OOM_HOOK);
    if (device.type == 1)
        watch_out_of_memory(size, allocated, reserved, device.index);
    if (next)
        next(size, allocated, reserved, device);
}
