/* The allocator's walk, and what is printed from blocks alone. */
#include "base/memory.h"
#include "fuzz.h"
#include "images.h"

int LLVMFuzzerInitialize(int *count, char ***words)
{
    (void)count, (void)words;
    static const char *const commands[] = {"blocks --all --no-owners", "blocks --no-owners --json",
                                           "segments --no-owners"};
    images_open(commands, LENGTH(commands), NULL);
    return 0;
}
