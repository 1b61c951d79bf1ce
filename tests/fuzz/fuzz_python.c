/* The readers of Python, of PyTorch's objects and of the history, and the analysis after them. */
#include "base/memory.h"
#include "fuzz.h"
#include "images.h"

int LLVMFuzzerInitialize(int *count, char ***words)
{
    (void)count, (void)words;
    static const char *const commands[] = {
        "doctor",  "owners",   "blocks --json", "explain",  "where",
        "summary", "why held", "segments",      "timeline",
    };
    images_open(commands, LENGTH(commands), "blocks --no-owners");
    return 0;
}
