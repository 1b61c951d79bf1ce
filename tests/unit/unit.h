/* cmocka, with the headers that it expects before it. */
#ifndef GPUMEM_TESTS_UNIT_H
#define GPUMEM_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
