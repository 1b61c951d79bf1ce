#include "target/core_files.h"

#include "base/file.h"
#include "base/text.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void core_files_parse(struct core_files *files, const char *note, size_t size)
{
    struct {
        uint64_t count, page_size;
    } head;
    struct {
        uint64_t start, end, page;
    } range;
    if (size < sizeof head)
        return;
    memcpy(&head, note, sizeof head);
    if (head.count > (size - sizeof head) / sizeof range)
        return;

    const char *path = note + sizeof head + head.count * sizeof range;
    struct core_file last = {.path = ""};
    for (size_t i = 0; i < head.count && memchr(path, 0, note + size - path); i++) {
        memcpy(&range, note + sizeof head + i * sizeof range, sizeof range);
        struct core_file file = {.start = range.start,
                                 .end = range.end,
                                 .offset = range.page * head.page_size,
                                 .descriptor = -1};
        bool same = strcmp(path, last.path) == 0;
        file.path = same ? last.path : arena_string(&files->paths, path);
        file.base = file.offset == 0 ? file.start : same ? last.base : 0;
        if (file.start >= last.end && file.end > file.start) {
            vec_push(&files->ranges, file);
            last = file;
        }
        path += strlen(path) + 1;
    }
}

static int holds_address(const void *key, const void *item)
{
    addr_t address = *(const addr_t *)key;
    const struct core_file *file = item;
    return address < file->start ? -1 : address >= file->end;
}

struct core_file *core_files_at(const struct core_files *files, addr_t address)
{
    return files->ranges.count ? bsearch(&address, files->ranges.items, files->ranges.count,
                                         sizeof *files->ranges.items, holds_address)
                               : NULL;
}

static bool has_bytes(int descriptor, uint64_t offset, const char *expected, size_t size)
{
    char bytes[TARGET_PAGE] = {0};
    return pread(descriptor, bytes, size, (off_t)offset) > 0 && memcmp(bytes, expected, size) == 0;
}

/* Compares the first page, with the program headers, and the notes, with the build id: patchelf
 * moves those to the end of a wheel's libraries. */
static bool is_same_file(struct target *target, const struct core_file *file, int descriptor,
                         const char *first_page, dumped_reader *read_dumped)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    memcpy(&header, first_page, sizeof header);
    for (uint64_t i = 0, at = header.e_phoff;
         i < header.e_phnum && at <= TARGET_PAGE - sizeof segment; i++, at += sizeof segment) {
        char notes[TARGET_PAGE];
        memcpy(&segment, first_page + at, sizeof segment);
        addr_t address = segment.p_vaddr + (header.e_type == ET_DYN ? file->base : 0);
        size_t size = segment.p_type == PT_NOTE && segment.p_filesz <= sizeof notes
                          ? read_dumped(target, address, notes, segment.p_filesz)
                          : 0;
        if (size && !has_bytes(descriptor, segment.p_offset, notes, size))
            return false;
    }
    return has_bytes(descriptor, 0, first_page, TARGET_PAGE);
}

bool core_file_is_essential(const char *path)
{
    static const char *const names[] = {"libc10", "libtorch", "python", "libpython", "libstdc++"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (starts_with(base_name(path), names[i]))
            return true;
    return false;
}

void core_file_open(struct target *target, struct core_file *file, dumped_reader *read_dumped)
{
    char page[TARGET_PAGE];
    const char *header =
        read_dumped(target, file->base, page, sizeof page) == sizeof page ? page : NULL;
    file->tried = true;
    if (header && memcmp(header, ELFMAG, SELFMAG) != 0)
        return; /* a data file: nothing says that it is still the same */
    int descriptor = file_open_regular(file->path);
    if (descriptor >= 0 &&
        (!header || is_same_file(target, file, descriptor, header, read_dumped))) {
        file->descriptor = descriptor;
        return;
    }
    close_indirect(&descriptor);
    if (header && !target->damage && core_file_is_essential(file->path))
        target->damage = arena_format(
            &target->arena, "The core needs %s, which %s: put the job's own copy at that path.",
            file->path, descriptor < 0 ? "is missing here" : "is another build here");
}

size_t core_file_read(const struct core_file *file, addr_t address, void *into, size_t size)
{
    if (file->descriptor < 0)
        return 0;
    size = size < file->end - address ? size : file->end - address;
    ssize_t got =
        pread(file->descriptor, into, size, (off_t)(file->offset + address - file->start));
    if (got <= 0)
        return 0;
    /* A mapping shows zeros from the end of the file to the end of that page. */
    size_t padded = ((size_t)got + TARGET_PAGE - 1) / TARGET_PAGE * TARGET_PAGE;
    padded = padded < size ? padded : size;
    memset((char *)into + got, 0, padded - got);
    return padded;
}

void core_files_free(struct core_files *files)
{
    vec_each (file, &files->ranges)
        close_indirect(&file->descriptor);
    free(files->ranges.items);
    arena_free(&files->paths);
}
