#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("gpumem: this machine has too little free memory to hold the answer.\n"
              "Try `blocks --no-owners`, or read a core file on a larger machine.\n",
              stderr);
        _exit(3);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *reallocate(void *items, size_t count, size_t size)
{
    return checked(reallocarray(items, count ? count : 1, size));
}

char *copy_string(const char *string)
{
    return checked(strdup(string));
}

void free_indirect(void *pointer_to_pointer)
{
    void *pointer;
    memcpy((void *)&pointer, pointer_to_pointer, sizeof pointer);
    free(pointer);
}

void close_indirect(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}
