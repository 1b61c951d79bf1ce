/* What takes a card's memory besides PyTorch's allocator. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum library_kind {
    LIBRARY_NCCL,
    LIBRARY_JAX,
    LIBRARY_TENSORFLOW,
    LIBRARY_CUPY,
    LIBRARY_ONNX_RUNTIME,
    LIBRARY_TENSORRT,
    LIBRARY_KIND_COUNT,
};

/* A library that has a GPU allocator of its own. The job has loaded it, and may not have used it.
 * PyTorch itself loads NCCL, so that is listed only where the job has set it up. */
struct library {
    enum library_kind kind;
    const char *name;
};

/* What nvidia-smi said of one card. In a container it gives either the host's pids or only the
 * container's own processes. */
enum process_list {
    PROCESSES_NOT_ASKED, /* as for a core, or where nvidia-smi is missing, fails or hangs */
    PROCESSES_HIDDEN,    /* It listed nothing, not even the job. */
    PROCESSES_WITHOUT_JOB,
    PROCESSES_WITH_JOB,
};

/* Whether the host's programs and its page cache can be in a card's memory. nvidia-smi lists no
 * process for what they have. */
enum memory_kind {
    MEMORY_UNKNOWN,
    MEMORY_DEDICATED,
    MEMORY_INTEGRATED, /* The card has only the host's memory, as on DGX Spark and Jetson. */
    MEMORY_COHERENT,   /* The card's own memory can be a NUMA node of the host, as on GH200. */
};

/* A process that nvidia-smi lists on one of the job's cards, under another pid than the job's. */
struct card_process {
    int device, pid;
    bool has_bytes; /* Some drivers give no figure for a process. */
    uint64_t bytes;
    bool may_be_job; /* under the pid that it has on the host of its container */
    const char *name;
};

const char *library_name(enum library_kind kind);

/* As JSON and the snapshot file spell them. MEMORY_UNKNOWN has NULL. */
extern const char *const memory_kind_names[MEMORY_COHERENT + 1];
bool memory_is_shared(enum memory_kind kind);
/* For a kind that is shared, the words that say so after a subject such as "The card". */
const char *memory_sharing_text(enum memory_kind kind);
/* For a kind that is shared, the command that shows what the host has of the memory. */
const char *memory_host_command(enum memory_kind kind);
