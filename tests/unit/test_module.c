#include "unit.h"

#include "target/module.h"

#include <string.h>

enum { START = 0x10000 };

static struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    Elf64_Dyn tags[3];
} library = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
               .e_phoff = sizeof(Elf64_Ehdr),
               .e_phnum = 2},
    .segments = {{.p_type = PT_LOAD},
                 {.p_type = PT_DYNAMIC, .p_vaddr = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr)}},
    .tags = {{DT_SYMTAB, {1}}, {DT_STRTAB, {1}}},
};

static size_t read_library(struct target *target, addr_t address, void *into, size_t size)
{
    (void)target;
    assert_int_equal(address, START);
    memset(into, 0, size);
    memcpy(into, &library, sizeof library);
    return size;
}

static bool is_read_with_size(uint64_t size)
{
    static const struct source source = {.read = read_library};
    CLEANUP(target_close) struct target *target = target_new(&source, NULL);
    target_parse_maps(target, "10000-11000 r--p 00000000 08:01 42 /lib/libc10_cuda.so\n");
    library.segments[0].p_memsz = size;
    struct module module;
    return module_find(target, "libc10_cuda.so", &module);
}

static void a_library_that_claims_an_enormous_size_is_refused(void **state)
{
    (void)state;
    assert_true(is_read_with_size((uint64_t)2 << 30));
    assert_false(is_read_with_size((uint64_t)1 << 46));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_that_claims_an_enormous_size_is_refused),
    };
    return cmocka_run_group_tests_name("module", tests, NULL, NULL);
}
