/* Fuzzing the readers on the memory of real jobs.
 *
 * An image is the pages of a core that the harness's commands read; all others are missing. An
 * input picks an image and a command, and lists words to change. It means the same after the code
 * has changed, but only with the same cores. */
#ifndef GPUMEM_TESTS_IMAGES_H
#define GPUMEM_TESTS_IMAGES_H

#include <stddef.h>

/* All that such a harness has to call: libFuzzer's other functions come with it. Words that the
 * command `elsewhere`, which may be NULL, reads are left to another harness. */
void images_open(const char *const *lines, size_t count, const char *elsewhere);

#endif
