/* The page cache gives the right bytes in any order of reading, at a bounded cost. */
#include "unit.h"

#include "base/address_index.h"
#include "target/pages.h"

enum { START = 1 << 30, SIZE = 32 << 20, STRIDE = 512 };

static uint64_t word_at(addr_t address)
{
    return address * 0x9e3779b97f4a7c15U;
}

static size_t read_memory(struct target *target, addr_t address, void *into, size_t size)
{
    (void)target;
    assert_in_range(address, START, START + SIZE - size);
    for (size_t i = 0; i < size / 8; i++)
        ((uint64_t *)into)[i] = word_at(address + 8 * i);
    return size;
}

static struct target *open_memory(void)
{
    static const struct source source = {.read = read_memory};
    struct target *target = target_new(&source, NULL);
    target_add_mapping(target, (struct mapping){START, START + SIZE, 0, "", .readable = true});
    /* Reading ahead must not stray into the next mapping. */
    target_add_mapping(
        target, (struct mapping){START + SIZE, START + 2 * SIZE, 0, "/data.bin", .readable = true});
    return target;
}

static void read_in_order(struct target *target)
{
    for (addr_t at = START; at < START + SIZE; at += STRIDE)
        assert_int_equal(target_word(target, at), word_at(at));
}

TEST(a_walk_in_order_keeps_little)
{
    CLEANUP(target_close) struct target *target = open_memory();
    read_in_order(target);
    read_in_order(target);
    assert_in_range(target->bytes_read, SIZE, 2 * SIZE);
    assert_in_range(target->cache->taken, 0, SIZE / 4);
}

TEST(no_order_reads_a_page_often)
{
    CLEANUP(target_close) struct target *target = open_memory();
    for (uint64_t round = 0; round < 8; round++) {
        read_in_order(target);
        for (uint64_t i = 0; i < 1000; i++) {
            addr_t at = START + (word_at(1000 * round + i) >> 20) % (SIZE / 8) * 8;
            assert_int_equal(target_word(target, at), word_at(at));
        }
    }
    assert_in_range(target->bytes_read, SIZE, 5 * SIZE);
}

TEST(a_sparse_walk_reads_little)
{
    CLEANUP(target_close) struct target *target = open_memory();
    for (addr_t at = START; at < START + SIZE; at += 1 << 17)
        assert_int_equal(target_word(target, at), word_at(at));
    assert_in_range(target->bytes_read, 0, SIZE / 8);
}

TEST(a_view_may_cross_a_page)
{
    CLEANUP(target_close) struct target *target = open_memory();
    uint64_t spare[4];
    for (addr_t at = START + TARGET_PAGE - 40; at <= START + TARGET_PAGE; at += 8)
        assert_int_equal(target_view(target, at, spare, sizeof spare)[3], word_at(at + 24));
    assert_null(target_view(target, START - 8, spare, sizeof spare));
}

TEST(an_index_tells_close_addresses_apart)
{
    CLEANUP(address_index_free) struct address_index index = {.grain = 5};
    for (uint32_t i = 1; i < 20000; i += 3)
        address_index_put(&index, START + i, i);
    for (uint32_t i = 0; i < 20000; i++)
        assert_int_equal(address_index_get(&index, START + i), i % 3 == 1 ? i : 0);
}

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

TEST(numbers_are_sorted_whichever_bits_differ)
{
    static const uint64_t masks[] = {0, 1, 0xfff0, 0x7f0000fffff1, UINT64_MAX};
    for (size_t m = 0; m < LENGTH(masks); m++) {
        uint64_t numbers[1000], expected[LENGTH(numbers)];
        for (size_t i = 0; i < LENGTH(numbers); i++)
            expected[i] = numbers[i] = word_at(i) & masks[m];
        sort(expected, LENGTH(expected), sizeof *expected, ascending);
        sort_numbers(numbers, LENGTH(numbers));
        assert_memory_equal(numbers, expected, sizeof numbers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_in_order_keeps_little),
        cmocka_unit_test(no_order_reads_a_page_often),
        cmocka_unit_test(a_sparse_walk_reads_little),
        cmocka_unit_test(a_view_may_cross_a_page),
        cmocka_unit_test(an_index_tells_close_addresses_apart),
        cmocka_unit_test(numbers_are_sorted_whichever_bits_differ),
    };
    return cmocka_run_group_tests_name("pages", tests, NULL, NULL);
}
