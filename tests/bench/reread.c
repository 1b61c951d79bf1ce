/* Preloaded into gpumem, it lists what process_vm_readv is asked for. Called from the benchmark, it
 * reads ranges of a process as quickly as that can be done. */
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_RANGE = 1 << 20 };

/* NOLINTNEXTLINE(misc-use-internal-linkage): the benchmark calls it */
void reread(int pid, const struct iovec *ranges, size_t count);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long count, unsigned long flags)
{
    for (unsigned long i = 0; i < count; i++)
        fprintf(stderr, "READ %ju %zu\n", (uintmax_t)remote[i].iov_base, remote[i].iov_len);
    return syscall(SYS_process_vm_readv, pid, local, local_count, remote, count, flags);
}

void reread(int pid, const struct iovec *ranges, size_t count)
{
    static _Alignas(4096) char buffer[MAX_RANGE];
    for (size_t i = 0; i < count; i++)
        syscall(SYS_process_vm_readv, pid, &(struct iovec){buffer, sizeof buffer}, 1, &ranges[i], 1,
                0);
}
