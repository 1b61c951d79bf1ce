#include "ranks/origin.h"

#include "base/clock.h"
#include "guard/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_RANKS = 1 << 24, MAX_HOST = 255 };

/* Launchers nest, as in `srun torchrun`, and the one nearest to the job comes first. */
static const struct launcher {
    const char *rank, *local_rank, *world_size;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},
    /* Not SLURM_NTASKS: a batch script that starts no tasks has that too. */
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"},
    {"PMIX_RANK", NULL, NULL},
};

/* -1 where it is not set, or is no such number. */
static int number_in(struct target *target, const char *name)
{
    const char *value = name ? environment_get(target, name) : NULL;
    if (!value)
        return -1;
    char *end;
    long number = strtol(value, &end, 10);
    bool whole = end != value && !end[strspn(end, " \t\r\n")];
    return whole && number >= 0 && number <= MAX_RANKS ? (int)number : -1;
}

static bool agree(int known, int offered)
{
    return known < 0 || offered < 0 || known == offered;
}

static void read_rank(struct target *target, struct origin *origin)
{
    int rank = number_in(target, "RANK"), local = number_in(target, "LOCAL_RANK");
    int size = number_in(target, "WORLD_SIZE");
    /* Lightning's own launcher sets no RANK. On the first node the two are the same. */
    if (rank < 0 && local >= 0 && number_in(target, "NODE_RANK") == 0)
        rank = local;
    for (size_t i = 0; i < LENGTH(launchers) && (rank < 0 || local < 0 || size < 0); i++) {
        int its_rank = number_in(target, launchers[i].rank);
        if (its_rank < 0)
            continue;
        int its_local = number_in(target, launchers[i].local_rank);
        int its_size = number_in(target, launchers[i].world_size);
        /* One that disagrees has started the job's launcher, and not the job. */
        if (!agree(rank, its_rank) || !agree(local, its_local) || !agree(size, its_size))
            break;
        rank = its_rank;
        local = local < 0 ? its_local : local;
        size = size < 0 ? its_size : size;
    }
    origin->rank = rank;
    origin->local_rank = local;
    origin->world_size = size > 0 && size > rank ? size : 0;
}

/* A container has a host name of its own. */
static bool shares_our_host_name(int pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/uts", pid);
    struct stat theirs, ours;
    return stat(path, &theirs) != 0 || stat("/proc/self/ns/uts", &ours) != 0 ||
           theirs.st_ino == ours.st_ino;
}

static const char *read_host(struct target *target, struct snapshot *snapshot)
{
    char ours[MAX_HOST + 1] = "";
    if (target->live && shares_our_host_name(target->pid) && gethostname(ours, MAX_HOST) == 0)
        return ours[0] ? snapshot_text(snapshot, ours) : NULL;
    /* A scheduler passes on the HOSTNAME of the machine that the job was submitted from. */
    static const char *const names[] = {"SLURMD_NODENAME", "PMIX_HOSTNAME", "HOSTNAME"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *host = environment_get(target, names[i]);
        if (host && host[0] && strlen(host) <= MAX_HOST)
            return snapshot_text(snapshot, host);
    }
    return NULL;
}

void origin_read(struct target *target, struct snapshot *snapshot)
{
    snapshot->origin = (struct origin){
        .host = read_host(target, snapshot),
        .time = target->live ? clock_wall() : 0,
    };
    read_rank(target, &snapshot->origin);
}
