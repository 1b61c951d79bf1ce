/* Which words of a target the readers look at, and from where in their code.
 *
 * A walk uses a few in a hundred of the words on the pages that it reads, and the rarest, such as
 * an interpreter's list of threads, matter most. The compiler reports every load, and those from a
 * buffer that the target's source has filled are noted under their call stack. */
#ifndef GPUMEM_TESTS_TRACE_H
#define GPUMEM_TESTS_TRACE_H

#include "target/target.h"

struct site {
    VEC(addr_t) words;
};

struct trace {
    VEC(struct site) sites;
    struct map by_stack, seen;
    struct map ignored; /* words that are not to be noted */
};

/* NULL ends it. */
void trace_into(struct trace *trace);
/* To be called by the source for each page. */
void trace_page(const void *buffer, addr_t address);
/* Forgets the sites, and ignores their words from now on. */
void trace_ignore_all(struct trace *trace);

/* For -fsanitize-coverage=trace-loads, and the linker's --wrap. */
void on_load(const void *loaded) __asm__("__sanitizer_cov_load8");
void *on_copy(void *to, const void *from, size_t size) __asm__("__wrap___asan_memcpy");

#endif
