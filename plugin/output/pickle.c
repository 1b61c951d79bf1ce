#include "output/pickle.h"

#include <string.h>

/* Named as in Python's pickletools. */
enum opcode {
    MARK = '(',
    STOP = '.',
    BININT = 'J',
    BININT1 = 'K',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE2 = 0x86,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    MEMOIZE = 0x94,
};

/* The viewer passes a batch as the arguments of one call, and JavaScript limits those. */
enum { PROTOCOL = 4, BATCH = 1000 };

static void put_integer(struct pickle *pickle, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++, value >>= 8)
        putc_unlocked((int)(value & 0xff), pickle->out);
}

static void put(struct pickle *pickle, enum opcode opcode)
{
    putc_unlocked(opcode, pickle->out);
}

struct pickle pickle_begin(FILE *out)
{
    struct pickle pickle = {.out = out};
    put(&pickle, PROTO);
    put_integer(&pickle, PROTOCOL, 1);
    return pickle;
}

void pickle_end(struct pickle *pickle)
{
    put(pickle, STOP);
    map_free(&pickle->words);
}

void pickle_number(struct pickle *pickle, uint64_t value)
{
    if (value <= INT32_MAX) {
        put(pickle, value <= UINT8_MAX ? BININT1 : BININT);
        put_integer(pickle, value, value <= UINT8_MAX ? 1 : 4);
        return;
    }
    int bytes = (64 - __builtin_clzll(value)) / 8 + 1; /* with room for a clear sign bit */
    put(pickle, LONG1);
    put_integer(pickle, bytes, 1);
    put_integer(pickle, value, bytes);
}

void pickle_boolean(struct pickle *pickle, bool value)
{
    put(pickle, value ? NEWTRUE : NEWFALSE);
}

void pickle_string(struct pickle *pickle, const char *value)
{
    put(pickle, BINUNICODE);
    put_integer(pickle, strlen(value), 4);
    fputs_unlocked(value, pickle->out);
}

void pickle_word(struct pickle *pickle, const char *constant)
{
    uint64_t token;
    if (map_get(&pickle->words, (uintptr_t)constant, &token)) {
        pickle_recall(pickle, token);
    } else {
        pickle_string(pickle, constant);
        map_put(&pickle->words, (uintptr_t)constant, pickle_remember(pickle));
    }
}

void pickle_pair(struct pickle *pickle, uint64_t first, uint64_t second)
{
    pickle_number(pickle, first);
    pickle_number(pickle, second);
    put(pickle, TUPLE2);
}

void pickle_open_dict(struct pickle *pickle)
{
    put(pickle, EMPTY_DICT);
    put(pickle, MARK);
}

void pickle_close_dict(struct pickle *pickle)
{
    put(pickle, SETITEMS);
}

void pickle_open_list(struct pickle *pickle)
{
    put(pickle, EMPTY_LIST);
    put(pickle, MARK);
}

void pickle_put_number(struct pickle *pickle, const char *key, uint64_t value)
{
    pickle_word(pickle, key);
    pickle_number(pickle, value);
}

void pickle_put_list(struct pickle *pickle, const char *key)
{
    pickle_word(pickle, key);
    pickle_open_list(pickle);
}

void pickle_item(struct pickle *pickle, size_t index)
{
    if (index && index % BATCH == 0) {
        put(pickle, APPENDS);
        put(pickle, MARK);
    }
}

void pickle_close_list(struct pickle *pickle)
{
    put(pickle, APPENDS);
}

uint32_t pickle_remember(struct pickle *pickle)
{
    put(pickle, MEMOIZE);
    return ++pickle->remembered;
}

void pickle_recall(struct pickle *pickle, uint32_t token)
{
    uint32_t index = token - 1;
    put(pickle, index <= UINT8_MAX ? BINGET : LONG_BINGET);
    put_integer(pickle, index, index <= UINT8_MAX ? 1 : 4);
}
