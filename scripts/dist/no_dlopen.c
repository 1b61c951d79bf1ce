/* dlopen() in the static engine. Only SQLite refers to it, for extensions, which are never used. */
#include <stddef.h>

/* NOLINTNEXTLINE(misc-use-internal-linkage): the linker sends the calls here */
void *refuse_dlopen(const char *path, int flags) __asm__("__wrap_dlopen");

void *refuse_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}
