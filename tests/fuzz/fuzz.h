/* What libFuzzer calls in a harness, and what a harness may call in it. See fuzz.mk. */
#ifndef GPUMEM_TESTS_FUZZ_H
#define GPUMEM_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* The path of a file in memory that holds the bytes, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);
/* The path of `name` among what seeds.py has made, until the next call. */
const char *fuzz_seed_path(const char *name);

struct call_host;

/* Runs a command, given as words with single spaces between, and drops what it prints. `host` is
 * NULL for a shell. Returns the exit status. */
int fuzz_run(struct call_host *host, const char *command);

#endif
