#include "target/core.h"

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "target/core_files.h"
#include "target/core_notes.h"

#include <errno.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <unistd.h>

/* One PT_LOAD. Its first `dumped` bytes were meant to be in the core, which may be cut short. */
struct load {
    addr_t start, end;
    uint64_t offset, dumped;
    uint32_t flags;
};

struct core {
    int descriptor;
    VEC(struct load) loads;
    bool own; /* gpumem wrote it */
    struct core_files files;
};

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct load *)a)->start, ((const struct load *)b)->start);
}

static int holds_address(const void *key, const void *item)
{
    addr_t address = *(const addr_t *)key;
    const struct load *load = item;
    return address < load->start ? -1 : address >= load->end;
}

static const struct load *load_at(const struct core *core, addr_t address)
{
    return core->loads.count ? bsearch(&address, core->loads.items, core->loads.count,
                                       sizeof *core->loads.items, holds_address)
                             : NULL;
}

static size_t read_dumped(struct target *target, addr_t address, void *into, size_t size)
{
    const struct core *core = target->state;
    const struct load *load = load_at(core, address);
    if (!load || address - load->start >= load->dumped)
        return 0;
    uint64_t skip = address - load->start;
    size = size < load->dumped - skip ? size : load->dumped - skip;
    ssize_t got = pread(core->descriptor, into, size, (off_t)(load->offset + skip));
    return got < 0 ? 0 : got;
}

static size_t read_core(struct target *target, addr_t address, void *into, size_t size)
{
    struct core *core = target->state;
    const struct load *load = load_at(core, address);
    /* A page that was dumped may differ from the file's, so the file never stands in for it. */
    if (load && address - load->start < load->dumped)
        return read_dumped(target, address, into, size);

    if (load && core->own) {
        size = size < load->end - address ? size : load->end - address;
        memset(into, 0, size);
        return size;
    }
    if (core->own)
        return 0;

    struct core_file *file = core_files_at(&core->files, address);
    if (file && !file->tried)
        core_file_open(target, file, read_dumped);
    return file ? core_file_read(file, address, into, size) : 0;
}

static void close_core(struct target *target)
{
    struct core *core = target->state;
    close(core->descriptor);
    core_files_free(&core->files);
    free(core->loads.items);
    free(core);
}

static void read_notes(struct target *target, Elf *elf, const GElf_Phdr *header)
{
    struct core *core = target->state;
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name, body;
    for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &body)) > 0;) {
        const char *bytes = data->d_buf;
        if (note.n_type == NT_GPUMEM_MAPS) {
            AUTO_FREE char *maps = strndup(bytes + body, note.n_descsz);
            core->own = true;
            target_parse_maps(target, maps);
        }
        if (note.n_namesz != sizeof "CORE" || memcmp(bytes + name, "CORE", sizeof "CORE") != 0)
            continue;
        if (note.n_type == NT_FILE) {
            core_files_parse(&core->files, bytes + body, note.n_descsz);
        } else if (note.n_type == NT_PRPSINFO && note.n_descsz >= sizeof(prpsinfo_t)) {
            prpsinfo_t process;
            memcpy(&process, bytes + body, sizeof process);
            target->pid = process.pr_pid;
        } else if (note.n_type == NT_PRSTATUS && note.n_descsz >= sizeof(prstatus_t)) {
            prstatus_t thread;
            memcpy(&thread, bytes + body, sizeof thread);
            addr_t stack = thread.pr_reg[offsetof(struct user_regs_struct, rsp) / 8];
            vec_push(&target->threads, (struct native_thread){thread.pr_pid, stack});
        }
    }
}

/* Returns the size that the core had when it was whole. */
static uint64_t read_headers(struct target *target, Elf *elf)
{
    struct core *core = target->state;
    size_t count = 0;
    uint64_t whole = 0;
    elf_getphdrnum(elf, &count);
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header); i++) {
        if (header.p_offset > SIZE_LIMIT || header.p_filesz > SIZE_LIMIT)
            continue;
        if (header.p_filesz && header.p_offset + header.p_filesz > whole)
            whole = header.p_offset + header.p_filesz;
        if (header.p_type == PT_NOTE)
            read_notes(target, elf, &header);
        else if (header.p_type == PT_LOAD)
            vec_push(&core->loads, (struct load){header.p_vaddr, header.p_vaddr + header.p_memsz,
                                                 header.p_offset, header.p_filesz, header.p_flags});
    }
    vec_sort(&core->loads, by_start);
    return whole;
}

/* The kernel gives every mapping a PT_LOAD; gcore lists some under NT_FILE alone. */
static void add_mappings(struct target *target)
{
    struct core *core = target->state;
    AUTO_FREE VEC(struct load) all = {0};
    vec_each (load, &core->loads)
        vec_push(&all, *load);
    vec_each (range, &core->files.ranges)
        if (!load_at(core, range->start))
            vec_push(&all, (struct load){.start = range->start, .end = range->end, .flags = PF_R});
    vec_sort(&all, by_start);

    vec_each (load, &all) {
        const struct core_file *file = core_files_at(&core->files, load->start);
        target_add_mapping(target,
                           (struct mapping){
                               .start = load->start,
                               .end = load->end,
                               .offset = file ? file->offset + (load->start - file->start) : 0,
                               .path = file ? file->path : "",
                               .readable = load->flags & PF_R,
                               .writable = load->flags & PF_W,
                               .executable = load->flags & PF_X,
                           });
    }
}

static struct error *explain_not_elf(const char *path, int descriptor)
{
    static const struct {
        const char *magic, *tool;
    } packers[] = {{"\x28\xb5\x2f\xfd", "zstd"},
                   {"\x04\x22\x4d\x18", "lz4"},
                   {"\xfd\x37\x7a\x58", "xz"},
                   {"\x1f\x8b", "gzip"}};
    char start[8] = {0};
    if (pread(descriptor, start, sizeof start - 1, 0) == 0)
        return error_new(ERROR_TARGET,
                         "%s is empty.\nRaise the limit with `ulimit -c unlimited`, check that "
                         "the disk has room, and dump the job again.",
                         path);
    for (size_t i = 0; i < LENGTH(packers); i++)
        if (starts_with(start, packers[i].magic))
            return error_new(ERROR_TARGET, "%s is compressed.\nUnpack it with `%s -d` first.", path,
                             packers[i].tool);
    return error_new(ERROR_TARGET, "%s is not a core file.\nMake one with `gcore PID`.", path);
}

static struct error *read_elf(struct target *target, const char *path, Elf *elf)
{
    struct core *core = target->state;
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header))
        return explain_not_elf(path, core->descriptor);
    if (header.e_machine == EM_CUDA)
        return error_new(ERROR_TARGET,
                         "%s holds the GPU's state, but the allocator lives in host memory.\n"
                         "Give the CPU core of the same process.",
                         path);
    if (header.e_type != ET_CORE)
        return error_new(ERROR_TARGET,
                         "%s is a program or library, not a core file.\nGive the core alone; "
                         "`gcore PID` makes one.",
                         path);
    if (header.e_machine != EM_X86_64 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return error_new(ERROR_TARGET, "%s is not from x86-64, the one CPU that gpumem reads.",
                         path);

    uint64_t whole = read_headers(target, elf),
             table = header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr);
    whole = table > whole ? table : whole;
    struct stat status;
    if (fstat(core->descriptor, &status) == 0 && (uint64_t)status.st_size < whole)
        target->damage = arena_format(&target->arena,
                                      "The core is cut short, at %s of at least %s: raise `ulimit "
                                      "-c` or systemd's limits, and dump "
                                      "the job again.",
                                      size_text(status.st_size).text, size_text(whole).text);
    if (!core->files.ranges.count)
        return error_new(ERROR_TARGET, "%s lacks its list of mapped files.\n%s", path,
                         target->damage ? target->damage : "It is damaged: dump the job again.");
    if (!core->own)
        add_mappings(target);
    return NULL;
}

struct error *core_open(const char *path, const char *sysroot, struct target **target)
{
    (void)sysroot;
    static const struct source source = {.read = read_core, .close = close_core};
    int descriptor = file_open_regular(path);
    if (descriptor < 0)
        return error_new(ERROR_TARGET, "cannot open %s: %s.\nGive the path of a core file.", path,
                         errno == EINVAL ? "it is not a regular file" : strerror(errno));
    struct core *core = allocate(1, sizeof *core);
    core->descriptor = descriptor;
    *target = target_new(&source, core);
    (*target)->name = arena_format(&(*target)->arena, "core file %s", path);

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ, NULL);
    struct error *error = read_elf(*target, path, elf);
    elf_end(elf);
    if (error)
        target_close(target);
    return error;
}
