#include "output/torch_snapshot.h"

#include "output/pickle.h"

#include <string.h>

struct writer {
    struct pickle pickle;
    const struct holdings *holdings;
    uint32_t *row_frames; /* tokens, 0 until written */
};

static void put_number(struct pickle *pickle, const char *key, uint64_t value)
{
    pickle_word(pickle, key);
    pickle_number(pickle, value);
}

static void open_list(struct pickle *pickle, const char *key)
{
    pickle_word(pickle, key);
    pickle_open_list(pickle);
}

/* PyTorch's viewers hide the interpreter's own frames by parts of their names, and so would hide a
 * variable called warm_start. */
static bool would_be_hidden(const char *name)
{
    static const char *const parts[] = {
        "_start",
        "PyEval_",
        "PyObject_",
        "PyFunction_",
        "gather_with_cpp",
        "unwind::unwind",
        "CapturedTraceback::gather",
    };
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

static void put_frame(struct pickle *pickle, const char *kind, const char *path)
{
    bool swap = would_be_hidden(path);
    /* A flame graph's input is split at semicolons, and a file's name is cut at its last slash.
     * In a path they stand inside quotes, where Python reads the escape as the same key. */
    CLEANUP(text_free) struct text safe = {0};
    for (const char *c = path; *c; c++) {
        if (*c == ';' || (swap && *c == '/'))
            text_format(&safe, "\\x%02x", *c);
        else
            text_add_bytes(&safe, c, 1);
    }
    pickle_open_dict(pickle);
    pickle_word(pickle, "filename");
    pickle_string(pickle, swap ? text_string(&safe) : kind);
    put_number(pickle, "line", 0);
    pickle_word(pickle, "name");
    pickle_string(pickle, swap ? kind : text_string(&safe));
    pickle_close_dict(pickle);
}

static void put_frames(struct writer *writer, const struct block *block)
{
    const struct holdings *holdings = writer->holdings;
    struct block_usage use = holdings_usage(holdings, block);
    if (use.has_owner) {
        CLEANUP(text_free) struct text kind = {0}, path = {0};
        text_format(&kind, "%s%s", category_name(use.category),
                    use.tensor && use.tensor->shape ? " " : "");
        tensor_describe(use.tensor, &kind);
        holdings_spell(holdings, block, &path);
        put_frame(&writer->pickle, text_string(&kind), text_string(&path));
    }
    for (uint32_t row = holdings_row(holdings, block); row;
         row = holdings->rows.items[row].parent) {
        if (writer->row_frames[row]) {
            pickle_recall(&writer->pickle, writer->row_frames[row]);
        } else {
            put_frame(&writer->pickle, "owner", holdings_path(holdings, row));
            writer->row_frames[row] = pickle_remember(&writer->pickle);
        }
    }
}

static void put_block(struct writer *writer, const struct block *block)
{
    static const char *const states[] = {
        [BLOCK_ALLOCATED] = "active_allocated",
        [BLOCK_PENDING_FREE] = "active_pending_free",
        [BLOCK_FREE] = "inactive",
    };
    struct pickle *pickle = &writer->pickle;
    pickle_open_dict(pickle);
    put_number(pickle, "address", block->address);
    put_number(pickle, "size", block->size);
    put_number(pickle, "requested_size", block->requested);
    pickle_word(pickle, "state");
    pickle_word(pickle, states[block->state]);
    open_list(pickle, "frames");
    put_frames(writer, block);
    pickle_close_list(pickle);
    pickle_close_dict(pickle);
}

static void put_segment(struct writer *writer, const struct segment *segment)
{
    struct pickle *pickle = &writer->pickle;
    const struct block *blocks = &writer->holdings->snapshot->blocks.items[segment->first_block];
    uint64_t allocated = 0, active = 0, requested = 0;
    for (const struct block *block = blocks; block < blocks + segment->block_count; block++) {
        allocated += block->state == BLOCK_ALLOCATED ? block->size : 0;
        active += block->state != BLOCK_FREE ? block->size : 0;
        requested += block->state != BLOCK_FREE ? block->requested : 0;
    }
    pickle_open_dict(pickle);
    put_number(pickle, "device", segment->device);
    put_number(pickle, "address", segment->address);
    put_number(pickle, "total_size", segment->size);
    put_number(pickle, "allocated_size", allocated);
    put_number(pickle, "active_size", active);
    put_number(pickle, "requested_size", requested);
    put_number(pickle, "stream", segment->stream);
    pickle_word(pickle, "segment_type");
    pickle_word(pickle, segment->small ? "small" : "large");
    pickle_word(pickle, "segment_pool_id");
    pickle_pair(pickle, segment->pool[0], segment->pool[1]);
    pickle_word(pickle, "is_expandable");
    pickle_boolean(pickle, segment->expandable);
    open_list(pickle, "frames");
    pickle_close_list(pickle);
    open_list(pickle, "blocks");
    for (uint32_t i = 0; i < segment->block_count; i++) {
        pickle_item(pickle, i);
        put_block(writer, &blocks[i]);
    }
    pickle_close_list(pickle);
    pickle_close_dict(pickle);
}

void torch_snapshot_write(FILE *out, const struct holdings *holdings)
{
    const struct snapshot *snapshot = holdings->snapshot;
    AUTO_FREE uint32_t *row_frames = allocate(holdings->rows.count, sizeof *row_frames);
    struct writer writer = {pickle_begin(out), holdings, row_frames};
    struct pickle *pickle = &writer.pickle;
    pickle_open_dict(pickle);
    open_list(pickle, "segments");
    for (size_t i = 0; i < snapshot->segments.count; i++) {
        pickle_item(pickle, i);
        put_segment(&writer, &snapshot->segments.items[i]);
    }
    pickle_close_list(pickle);
    /* The web viewer offers only the devices that have a list here. */
    open_list(pickle, "device_traces");
    for (size_t i = 0; i < snapshot->devices.count; i++) {
        pickle_open_list(pickle);
        pickle_close_list(pickle);
    }
    pickle_close_list(pickle);
    pickle_close_dict(pickle);
    pickle_end(pickle);
}
