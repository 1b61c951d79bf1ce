#include "target/code.h"

#include <string.h>

enum { OPENING = 48 };
enum { REX_W = 0x48, MOV = 0x8b, LEA = 0x8d, CALL = 0xe8, RETURN = 0xc3 };
enum { OPERAND_MASK = 0xc7, FROM_RIP = 0x05 };

/* The address that the displacement at `code[at]` leads to, if it ends its instruction. */
static addr_t relative(addr_t function, const uint8_t *code, size_t at)
{
    int32_t displacement;
    memcpy(&displacement, code + at, sizeof displacement);
    return function + at + sizeof displacement + displacement;
}

/* Returns the first function of the module that it calls, or 0. */
static addr_t add_variables(struct target *target, const struct module *module, addr_t function,
                            address_list *variables)
{
    uint8_t code[OPENING];
    addr_t callee = 0;
    if (!target_read(target, function, code, sizeof code))
        return 0;
    for (size_t i = 0; i + 7 <= sizeof code; i++) {
        if (code[i] == REX_W && (code[i + 1] == MOV || code[i + 1] == LEA) &&
            (code[i + 2] & OPERAND_MASK) == FROM_RIP)
            vec_push(variables, relative(function, code, i + 3));
        if (!callee && code[i] == CALL && module_contains(module, relative(function, code, i + 1)))
            callee = relative(function, code, i + 1);
    }
    return callee;
}

void code_find_variables(struct target *target, const struct module *module, const char *function,
                         address_list *variables)
{
    addr_t start = module_symbol(target, module, function);
    add_variables(target, module, add_variables(target, module, start, variables), variables);
}

bool code_sets_flag(struct target *target, addr_t method, uint8_t offset)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const uint8_t setter[] = {0x40, 0x88, 0x77, offset, RETURN}; /* mov %sil, offset(%rdi) */
    uint8_t code[sizeof endbr64 + sizeof setter];
    if (!target_read(target, method, code, sizeof code))
        return false;
    size_t start = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    return memcmp(code + start, setter, sizeof setter) == 0;
}
