#include "store/schema.h"

#include "base/size.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 200000000, MAX_BLOCK_ROWS = 50000000, MAX_SMALL_ROWS = 1000000 };

/* Times end at the year 9999, so that their differences cannot overflow. */
#define LAST_TIME 253402300799000000

/* Each table defines ROW as the type of its rows. */
#define FIELD(field) .offset = offsetof(ROW, field), .size = sizeof(((ROW *)0)->field)
#define NUMBER(field, from, to) COLUMN_SIGNED, FIELD(field), .least = (from), .most = (to)
#define UP_TO(field, to) COLUMN_UNSIGNED, FIELD(field), .most = (to)
#define INT(field) NUMBER(field, INT_MIN, INT_MAX)
/* Any 64 bits. This is for addresses and identifiers, and for figures that a job can really have at
 * any size: a request that failed, a limit that is not set, or the counters of a damaged allocator.
 * Nothing may divide by such a figure unchecked, or take time or memory in proportion to it. */
#define WORD(field) COLUMN_UNSIGNED, FIELD(field), .least = INT64_MIN, .most = INT64_MAX
#define SIZE(field) UP_TO(field, SIZE_LIMIT)
/* A sum of a few sizes, or a number of elements times their width. */
#define TOTAL(field) UP_TO(field, 16 * SIZE_LIMIT)
#define ROW_INDEX(field) UP_TO(field, MAX_ROWS)
#define BOOLEAN(field) UP_TO(field, 1)
#define DEVICE(field) NUMBER(field, 0, MAX_DEVICES - 1)
#define TIME(field) NUMBER(field, 0, LAST_TIME), UNLESS(0)
#define TEXT(field) COLUMN_TEXT, FIELD(field)
#define LIST(field, to) TEXT(field), .is_list = true, .most = (to)
#define NAME(field, list) COLUMN_NAME, FIELD(field), .names = (list), .name_count = LENGTH(list)
#define FLAGS(field, list) COLUMN_FLAGS, FIELD(field), .names = (list), .name_count = LENGTH(list)
#define UNLESS(value) .optional = true, .absent = (value)
#define DERIVED .optional = true, .derived = true
#define VARIES .varies = true
#define BIT(flag) [__builtin_ctz(flag)]
#define TABLE(name, rows, is_added, ...)                                                           \
    {name, rows, (const struct column[]){__VA_ARGS__, {0}}, is_added}
#define SCHEMA(name, rows, ...) TABLE(name, rows, false, __VA_ARGS__)
#define ADDED_SCHEMA(name, rows, ...) TABLE(name, rows, true, __VA_ARGS__)

bool column_allows_list(const struct column *column, const char *text)
{
    if (strcmp(text, "[]") == 0)
        return true;
    if (*text != '[')
        return false;
    do {
        char *end;
        errno = 0;
        int64_t number = strtoll(text + 1, &end, 10);
        if (end == text + 1 || errno || !column_allows(column, number))
            return false;
        text = end;
    } while (*text == ',');
    return strcmp(text, "]") == 0;
}

static const char *const occasions[] = {
    [OCCASION_ASKED] = "asked",
    [OCCASION_OUT_OF_MEMORY] = "out_of_memory",
    [OCCASION_GROWTH] = "growth",
};
static const char *const backends[] = {
    [BACKEND_NATIVE] = "native",
    [BACKEND_ASYNC] = "cudaMallocAsync",
    [BACKEND_PLUGGABLE] = "pluggable",
};
static const char *const history_sources[] = {
    [HISTORY_AGENT] = "agent",
    [HISTORY_PYTORCH] = "pytorch",
};
static const char *const error_kinds[] = {
    [ERROR_USAGE] = "usage",
    [ERROR_TARGET] = "unreadable",
    [ERROR_UNPROVED] = "unproved",
};
static const char *const moments[] = {
    [OOM_NOW] = "now",
    [OOM_HANDLED] = "handled",
    [OOM_PAST] = "past",
};
static const char *const states[] = {
    [BLOCK_ALLOCATED] = "allocated",
    [BLOCK_PENDING_FREE] = "pending_free",
    [BLOCK_FREE] = "free",
};
static const char *const library_kinds[] = {
    [LIBRARY_NCCL] = "nccl",
    [LIBRARY_JAX] = "jax",
    [LIBRARY_TENSORFLOW] = "tensorflow",
    [LIBRARY_CUPY] = "cupy",
    [LIBRARY_ONNX_RUNTIME] = "onnxruntime",
    [LIBRARY_TENSORRT] = "tensorrt",
};
static const char *const process_lists[] = {
    [PROCESSES_HIDDEN] = "hidden",
    [PROCESSES_WITHOUT_JOB] = "without_job",
    [PROCESSES_WITH_JOB] = "with_job",
};
static const char *const event_kinds[] = {
    [EVENT_ALLOCATE] = "allocate",
    [EVENT_FREE] = "free",
    [EVENT_OUT_OF_MEMORY] = "out_of_memory",
};
static const char *const node_kinds[] = {
    [NODE_ROOT] = "root",         [NODE_OBJECT] = "object",   [NODE_CONTAINER] = "container",
    [NODE_FUNCTION] = "function", [NODE_CELL] = "cell",       [NODE_FRAME] = "frame",
    [NODE_TENSOR] = "tensor",     [NODE_STORAGE] = "storage", [NODE_AUTOGRAD] = "autograd",
    [NODE_NATIVE] = "native",     [NODE_BLOCK] = "block",     [NODE_POOL] = "pool",
    [NODE_FOREIGN] = "foreign",
};
static const char *const node_flags[] = {
    BIT(NODE_UNSEEN_HOLDER) = "unseen_holder",
    BIT(NODE_WEAK_CALLBACK) = "weak_callback",
    BIT(NODE_IS_MODULE) = "module",
    BIT(NODE_IS_OPTIMIZER) = "optimizer",
    BIT(NODE_IS_PARAMETER) = "parameter",
    BIT(NODE_IS_BUFFER) = "buffer",
    BIT(NODE_IS_EXCEPTION) = "exception",
    BIT(NODE_IS_FROZEN) = "frozen",
    BIT(NODE_IS_LIBRARY) = "library",
    BIT(NODE_IS_EVALUATING) = "evaluating",
    BIT(NODE_IS_TRACEBACK) = "traceback",
    BIT(NODE_FINALIZES) = "finalizes",
    BIT(NODE_IS_SENT) = "sent",
    BIT(NODE_IS_SAVED_BY_GC) = "saved_by_gc",
    BIT(NODE_IS_OUTPUT_HISTORY) = "output_history",
    BIT(NODE_IS_EVENT_LOOP) = "event_loop",
};
static const char *const purposes[] = {
    [PURPOSE_KV_CACHE] = "kv_cache",   [PURPOSE_BUCKET] = "bucket",
    [PURPOSE_GRADIENT] = "gradient",   [PURPOSE_PARAMETER] = "parameter",
    [PURPOSE_OPTIMIZER] = "optimizer", [PURPOSE_COMMUNICATION] = "communication",
};
static const char *const steps[] = {
    [EDGE_HIDDEN] = "hidden",
    [EDGE_NAMESPACE] = "namespace",
    [EDGE_ATTRIBUTE] = "attribute",
    [EDGE_INDEX] = "index",
    [EDGE_STRING] = "string",
    [EDGE_LITERAL] = "literal",
    [EDGE_OBJECT] = "object",
    [EDGE_KEY] = "key",
    [EDGE_MEMBER] = "member",
    [EDGE_ARROW] = "arrow",
    [EDGE_CAPTURED] = "captured",
    [EDGE_FRAME] = "frame",
    [EDGE_OPERAND] = "operand",
    [EDGE_GRAD] = "grad",
    [EDGE_BASE] = "base",
    [EDGE_GRAD_FN] = "grad_fn",
    [EDGE_NEXT] = "next",
    [EDGE_SAVED] = "saved",
    [EDGE_MAIN] = "main",
    [EDGE_USER_MODULE] = "user_module",
    [EDGE_LIBRARY_MODULE] = "library_module",
    [EDGE_RUNNING_FRAME] = "running_frame",
    [EDGE_EXCEPTION] = "exception",
    [EDGE_THREAD] = "thread",
    [EDGE_WORKSPACE] = "workspace",
    [EDGE_CACHE] = "cache",
    [EDGE_IPC_LIMBO] = "ipc_limbo",
    [EDGE_WORK_REGISTRY] = "work_registry",
    [EDGE_IN_USE] = "in_use",
    [EDGE_UNSEEN] = "unseen",
    [EDGE_CYCLE] = "cycle",
    [EDGE_GARBAGE] = "garbage",
};
static const char *const edge_flags[] = {
    BIT(EDGE_IS_INFERRED) = "inferred",
    BIT(EDGE_IS_DOUBTFUL) = "doubtful",
    BIT(EDGE_IS_OPAQUE) = "opaque",
    BIT(EDGE_IS_SAME_ENTRY) = "same_entry",
    BIT(EDGE_IS_REGISTERED) = "registered",
    BIT(EDGE_IS_ROUNDABOUT) = "roundabout",
    BIT(EDGE_IS_OUTPUT_HISTORY) = "output_history",
    BIT(EDGE_IS_STALE) = "stale",
};
static const char *const property_keys[] = {
    [PROPERTY_CALLS_BACKWARD] = "calls_backward",
    [PROPERTY_WORLD_SIZE] = "world_size",
    [PROPERTY_BYTES_TO_MOVE] = "bytes_to_move",
    [PROPERTY_VERSION] = "version",
    [PROPERTY_REQUIRES_GRAD] = "requires_grad",
    [PROPERTY_LENGTH] = "length",
    [PROPERTY_MAX_LENGTH] = "max_length",
    [PROPERTY_IN_PYTORCH] = "in_pytorch",
    [PROPERTY_DATASET] = "dataset",
    [PROPERTY_MOVING_AVERAGE] = "moving_average",
    [PROPERTY_METRIC] = "metric",
    [PROPERTY_EVALUATION_OUTPUTS] = "evaluation_outputs",
    [PROPERTY_BATCH_NORM] = "batch_norm",
    [PROPERTY_CHECKPOINTING] = "checkpointing",
    [PROPERTY_STATE_COPIES] = "state_copies",
    [PROPERTY_FOREACH] = "foreach",
    [PROPERTY_FUSED] = "fused",
    [PROPERTY_MOMENTUM] = "momentum",
    [PROPERTY_AMSGRAD] = "amsgrad",
    [PROPERTY_TRAINER_BATCH] = "trainer_batch",
    [PROPERTY_TRAINER_EVAL_BATCH] = "trainer_eval_batch",
    [PROPERTY_ACCUMULATION] = "accumulation",
    [PROPERTY_LIGHTNING] = "lightning",
    [PROPERTY_BUCKET_VIEWS] = "bucket_views",
    [PROPERTY_FSDP] = "fsdp",
    [PROPERTY_ZERO_STAGE] = "zero_stage",
    [PROPERTY_ZERO_BUCKET] = "zero_bucket",
    [PROPERTY_PIPELINE_STAGE] = "pipeline_stage",
    [PROPERTY_PIPELINE_STAGES] = "pipeline_stages",
    [PROPERTY_GPIPE_MICROBATCHES] = "gpipe_microbatches",
};

/* clang-format off */

#define ROW struct job_row
const struct schema job_schema = SCHEMA("job", 1,
    {"pid", INT(snapshot.pid)},
    {"host", TEXT(snapshot.origin.host), .optional = true},
    {"rank", NUMBER(snapshot.origin.rank, 0, INT_MAX), UNLESS(-1)},
    {"local_rank", NUMBER(snapshot.origin.local_rank, 0, INT_MAX), UNLESS(-1)},
    {"world_size", NUMBER(snapshot.origin.world_size, 0, INT_MAX), UNLESS(0)},
    {"visible_devices", TEXT(snapshot.origin.visible), .optional = true},
    {"time", TIME(snapshot.origin.time), .remark = "microseconds since 1970, as all times are"},
    {"occasion", NAME(snapshot.origin.occasion, occasions)},
    {"backend", NAME(snapshot.backend, backends)},
    {"pinned_known", BOOLEAN(snapshot.pinned_known)},
    {"collector_disabled", BOOLEAN(snapshot.collector_disabled)},
    {"history", NAME(snapshot.history.source, history_sources), UNLESS(HISTORY_NONE)},
    {"dropped_events", WORD(snapshot.history.dropped_events)},
    {"paused_microseconds", WORD(snapshot.paused_microseconds)},
    {"redacted", BOOLEAN(snapshot.redacted)},
    {"no_names", TEXT(snapshot.no_names), .optional = true, .remark = "why Python was not read"},
    {"incomplete", COLUMN_LINES, FIELD(incomplete), .optional = true, .remark = "what is missing"},
    {"incomplete_kind", NAME(incomplete_kind, error_kinds), UNLESS(ERROR_CHECK)});
#undef ROW

#define ROW struct oom
const struct schema failure_schema = SCHEMA("failure", 1,
    {"moment", NAME(moment, moments)},
    {"device", DEVICE(device)},
    {"thread", INT(thread), UNLESS(0)},
    {"request", WORD(request)},
    {"allocated", TOTAL(allocated)},
    {"reserved", TOTAL(reserved)},
    {"capacity", TOTAL(capacity), UNLESS(0), .remark = "of the card"},
    {"free", TOTAL(free), .remark = "on the card, if its capacity is known"},
    {"allowed", TOTAL(allowed), UNLESS(0), .remark = "by set_per_process_memory_fraction()"},
    {"exception", WORD(exception), UNLESS(0)},
    {"uuid", COLUMN_BYTES, FIELD(uuid)});
#undef ROW

#define ROW struct settings_row
const struct schema settings_schema = SCHEMA("settings", 1,
    {"known", BOOLEAN(settings.known), .remark = "if not, these are the defaults"},
    {"max_split_size", WORD(settings.max_split_size)},
    {"max_rounding", WORD(settings.max_rounding)},
    {"large_segment", SIZE(settings.large_segment)},
    {"divisions", LIST(divisions, UINT32_MAX), .remark = "of each power of two from 1 MiB up"},
    {"variable", TEXT(settings.variable), .optional = true, .added = true, .remark = "NAME=value"});
#undef ROW

#define ROW struct diagnostic
const struct schema facts_schema = SCHEMA("facts", MAX_SMALL_ROWS,
    {"topic", TEXT(topic)},
    {"text", TEXT(text)});
#undef ROW

#define ROW struct device
const struct schema devices_schema = SCHEMA("devices", MAX_DEVICES,
    {"id", COLUMN_ID, .remark = "the N of cuda:N"},
    {"allocated", WORD(allocated)},
    {"reserved", WORD(reserved)},
    {"active", WORD(active)},
    {"requested", WORD(requested)},
    {"peak_allocated", WORD(peak_allocated)},
    {"peak_reserved", WORD(peak_reserved)},
    {"allocations", WORD(allocations)},
    {"active_blocks", WORD(active_blocks)},
    {"retries", WORD(retries)},
    {"ooms", WORD(ooms)},
    {"locked_by", INT(locked_by), UNLESS(0), .remark = "the thread inside the allocator"},
    {"proved", BOOLEAN(proved), .remark = "if not, its blocks are left out"},
    {"capacity", SIZE(capacity), UNLESS(0), .added = true, .remark = "of the card"},
    {"driver_bytes", SIZE(driver_bytes), UNLESS(0), .added = true,
     .remark = "nvidia-smi's figure for this process"},
    {"others_bytes", SIZE(others_bytes), UNLESS(0), .added = true,
     .remark = "the least that other processes have"},
    {"process_list", NAME(process_list, process_lists), UNLESS(PROCESSES_NOT_ASKED),
     .added = true},
    {"total_allocations", WORD(total_allocations), UNLESS(0), .added = true, .remark = "until now"},
    {"births", SIZE(births), UNLESS(0), .added = true,
     .remark = "the allocations that gpumem's agent has seen"},
    {"memory_kind", NAME(memory_kind, memory_kind_names), UNLESS(MEMORY_UNKNOWN), .added = true});
#undef ROW

#define ROW struct birth
const struct schema births_schema = ADDED_SCHEMA("births", MAX_BLOCK_ROWS,
    {"block", ROW_INDEX(block), .remark = "blocks.id"},
    {"number", SIZE(number), .remark = "among devices.births; 0 if the block is older"},
    {"freed", WORD(freed), .remark = "by the device until then"},
    {"allocated", SIZE(allocated)},
    {"peak", SIZE(peak)},
    {"rises", UP_TO(series.rises, UINT32_MAX), .remark = "how often a larger block took its place"},
    {"first_number", SIZE(series.first_number), .remark = "of the first block in that series"},
    {"rise_number", SIZE(series.rise_number), .remark = "of the latest that was larger"},
    {"first_units", UP_TO(series.first_size, UINT32_MAX), .remark = "its size / 512"});
#undef ROW

#define ROW struct card_process
const struct schema processes_schema = ADDED_SCHEMA("processes", MAX_SMALL_ROWS,
    {"device", DEVICE(device)},
    {"pid", INT(pid)},
    {"name", TEXT(name)},
    {"has_bytes", BOOLEAN(has_bytes)},
    {"bytes", SIZE(bytes)},
    {"may_be_job", BOOLEAN(may_be_job), .remark = "under the pid that its host knows it by"});
#undef ROW

#define ROW struct library
const struct schema libraries_schema = ADDED_SCHEMA("libraries", LIBRARY_KIND_COUNT,
    {"kind", NAME(kind, library_kinds)});
#undef ROW

#define ROW struct segment
const struct schema segments_schema = SCHEMA("segments", MAX_BLOCK_ROWS,
    {"id", .type = COLUMN_ID},
    {"device", DEVICE(device)},
    {"address", WORD(address)},
    {"size", SIZE(size)},
    {"stream", WORD(stream)},
    {"pool_0", WORD(pool[0]), .remark = "(0, 0) is the default pool"},
    {"pool_1", WORD(pool[1])},
    {"small", BOOLEAN(small)},
    {"expandable", BOOLEAN(expandable)},
    {"abandoned", BOOLEAN(abandoned), .remark = "its private pool has no user left"},
    {"pool_node", ROW_INDEX(pool_node), UNLESS(ROOT_NODE), .added = true, .remark = "nodes.id"});
#undef ROW

#define ROW struct block_row
const struct schema blocks_schema = SCHEMA("blocks", MAX_BLOCK_ROWS,
    {"id", .type = COLUMN_ID},
    {"device", DEVICE(device), .derived = true},
    {"address", WORD(block.address), VARIES},
    {"size", SIZE(block.size)},
    {"requested", WORD(block.requested)},
    {"state", NAME(block.state, states)},
    {"category", TEXT(category), DERIVED},
    {"owner", TEXT(owner), DERIVED, VARIES},
    {"dtype", TEXT(dtype), DERIVED},
    {"shape", TEXT(shape), DERIVED},
    {"file", TEXT(site.file), DERIVED, .remark = "where it was allocated"},
    {"line", INT(site.line), DERIVED},
    {"function", TEXT(site.function), DERIVED},
    {"time", TIME(block.time), VARIES},
    {"stack", ROW_INDEX(block.stack), UNLESS(NO_STACK), .remark = "stacks.id"},
    {"segment", ROW_INDEX(block.segment), VARIES, .remark = "segments.id"},
    {"node", ROW_INDEX(block.node), UNLESS(NO_NODE), VARIES,
     .remark = "nodes.id: a block or a tensor"});
#undef ROW

#define ROW struct pinned_block
const struct schema pinned_schema = SCHEMA("pinned_blocks", MAX_BLOCK_ROWS,
    {"address", WORD(address)},
    {"size", SIZE(size)},
    {"state", NAME(state, states)},
    {"requested", SIZE(requested), UNLESS(0), .added = true},
    {"owner", TEXT(owner), .optional = true, .added = true});
#undef ROW

#define ROW struct node_row
const struct schema nodes_schema = SCHEMA("nodes", MAX_ROWS,
    {"id", COLUMN_ID, .remark = "0 is the root"},
    {"kind", NAME(node.kind, node_kinds)},
    {"type", TEXT(node.type), .optional = true},
    {"address", WORD(node.address), UNLESS(0), VARIES},
    {"flags", FLAGS(node.flags, node_flags), UNLESS(0)},
    {"sequence", UP_TO(sequence, UINT32_MAX), UNLESS(NO_NODE), VARIES,
     .remark = "of an autograd node"},
    {"dtype", TEXT(dtype), .optional = true},
    {"shape", LIST(shape, INT64_MAX), .optional = true},
    {"bytes", TOTAL(bytes), UNLESS(-1), .remark = "of a tensor's own elements"},
    {"purpose", NAME(node.purpose, purposes), UNLESS(PURPOSE_NONE), .added = true});
#undef ROW

#define ROW struct edge_row
const struct schema edges_schema = SCHEMA("edges", 2ULL * MAX_ROWS,
    {"holder", ROW_INDEX(from), VARIES, .remark = "nodes.id"},
    {"held", ROW_INDEX(edge.to), VARIES, .remark = "nodes.id"},
    {"step", NAME(edge.kind, steps)},
    {"name", TEXT(name), .optional = true, VARIES},
    {"number", WORD(index), UNLESS(-1), VARIES,
     .remark = "an index, a key's node or a frame's depth"},
    {"flags", FLAGS(edge.flags, edge_flags), UNLESS(0)});
#undef ROW

#define ROW struct property
const struct schema properties_schema = ADDED_SCHEMA("properties", MAX_ROWS,
    {"node", ROW_INDEX(node), .remark = "nodes.id; 0 for the whole job"},
    {"name", NAME(key, property_keys)},
    {"value", NUMBER(value, 0, SIZE_LIMIT)});
#undef ROW

#define ROW struct thread
const struct schema threads_schema = SCHEMA("threads", MAX_SMALL_ROWS,
    {"id", .type = COLUMN_ID},
    {"tid", INT(id)},
    {"name", TEXT(name), .optional = true});
#undef ROW

#define FRAME_COLUMNS \
    {"file", TEXT(frame.file)}, \
    {"line", INT(frame.line), UNLESS(0)}, \
    {"function", TEXT(frame.function)}, \
    {"library", BOOLEAN(frame.library), .remark = "of an installed package, or Python's own"}, \
    {"module", TEXT(frame.module), .optional = true, .added = true, .remark = "a Module's class"}

#define ROW struct frame_row
const struct schema frames_schema = SCHEMA("frames", MAX_BLOCK_ROWS,
    {"thread", ROW_INDEX(thread), .remark = "threads.id"},
    {"depth", ROW_INDEX(depth), .remark = "0 is the innermost"},
    FRAME_COLUMNS);
const struct schema failure_frames_schema = ADDED_SCHEMA("failure_frames", MAX_SMALL_ROWS,
    {"depth", ROW_INDEX(depth), .remark = "in the exception's traceback; 0 is the innermost"},
    FRAME_COLUMNS);
#undef ROW

#define ROW struct stack
const struct schema stacks_schema = SCHEMA("stacks", MAX_BLOCK_ROWS,
    {"id", COLUMN_ID, .least = 1},
    {"caller", ROW_INDEX(caller), UNLESS(NO_STACK), .remark = "stacks.id"},
    FRAME_COLUMNS);
#undef ROW

#define ROW struct event
const struct schema events_schema = SCHEMA("events", MAX_BLOCK_ROWS,
    {"time", TIME(time)},
    {"kind", NAME(kind, event_kinds)},
    {"device", DEVICE(device)},
    {"address", WORD(address), UNLESS(0)},
    {"size", WORD(size)},
    {"allocated", SIZE(allocated), .remark = "on the device, afterwards"},
    {"reserved", SIZE(reserved)},
    {"stack", ROW_INDEX(stack), UNLESS(NO_STACK), .remark = "stacks.id"});
#undef ROW

#define ROW struct span
const struct schema spans_schema = SCHEMA("spans", MAX_BLOCK_ROWS,
    {"device", DEVICE(device)},
    {"start_time", TIME(start)},
    {"end_time", TIME(end)},
    {"low", SIZE(low), .remark = "the least that was allocated"},
    {"high", SIZE(high)},
    {"last", SIZE(last), .remark = "at its end, and so until the next one starts"},
    {"reserved", SIZE(reserved)});
#undef ROW

#define ROW struct peak
const struct schema peaks_schema = SCHEMA("peaks", MAX_DEVICES,
    {"device", DEVICE(device)},
    {"time", TIME(time)},
    {"allocated", SIZE(allocated)});
#undef ROW

#define ROW struct peak_share
const struct schema peak_shares_schema = SCHEMA("peak_shares", MAX_BLOCK_ROWS,
    {"device", DEVICE(device)},
    {"stack", ROW_INDEX(stack), UNLESS(NO_STACK), .remark = "stacks.id; NULL has the rest"},
    {"bytes", TOTAL(bytes)},
    {"blocks", WORD(blocks)});
#undef ROW

const struct schema *const schemas[] = {
    &job_schema, &settings_schema, &failure_schema, &devices_schema, &segments_schema,
    &blocks_schema, &births_schema, &pinned_schema, &nodes_schema, &edges_schema, &threads_schema, &frames_schema,
    &stacks_schema, &events_schema, &spans_schema, &peaks_schema, &peak_shares_schema,
    &processes_schema, &libraries_schema, &facts_schema, &properties_schema, &failure_frames_schema, NULL,
};
