#include "holders/python/frame.h"

#include "holders/python/code.h"
#include "holders/python/type.h"
#include "holders/python/value.h"

enum { FIRST_SHIM_OWNER = 3 };

addr_t frame_reference(struct python *python, addr_t at, bool *owned)
{
    enum { BORROWED = 1, NOT_A_POINTER = 2 };
    addr_t word = target_word(python->target, at);
    bool tagged = python->layout.frame.tagged;
    if (owned)
        *owned = !tagged || !(word & BORROWED);
    return !tagged ? word : word & NOT_A_POINTER ? 0 : word & ~(addr_t)BORROWED;
}

addr_t frame_code(struct python *python, addr_t frame)
{
    addr_t code = frame_reference(python, frame + python->layout.frame.code, NULL);
    return python_is(python, code, FAMILY_CODE) ? code : 0;
}

void frames_of_thread(struct python *python, addr_t thread, address_list *frames)
{
    struct target *target = python->target;
    const struct python_layout *layout = &python->layout;
    addr_t frame = target_word(target, thread + layout->state.current_frame);
    if (layout->thread.has_cframe)
        frame = target_word(target, frame + layout->thread.cframe_frame);
    CLEANUP(map_free) struct map seen = {0};
    for (; seen.count < MAX_FRAMES && map_put(&seen, frame, 0);
         frame = target_word(target, frame + layout->frame.previous)) {
        bool shim = layout->frame.owner &&
                    target_u8(target, frame + layout->frame.owner) >= FIRST_SHIM_OWNER;
        if (!shim && frame_code(python, frame))
            vec_push(frames, frame);
    }
}

struct line_table {
    struct target *target;
    addr_t at, end;
};

int frame_line(struct python *python, addr_t frame)
{
    struct target *target = python->target;
    const struct python_layout *layout = &python->layout;
    addr_t code = frame_code(python, frame), at = frame + layout->frame.instruction;
    if (!code)
        return 0;
    if (layout->frame.is_object)
        return code_line(python, code, (int32_t)target_u32(target, at));
    int64_t instruction = (int64_t)(target_word(target, at) - code - layout->code.instructions) / 2;
    if (instruction < target_u32(target, code + layout->code.first_traceable))
        return -1;
    return code_line(python, code, instruction);
}

/* Unlike those of the line table, these have their highest digits first. */
static uint64_t next_handler_field(struct line_table *table)
{
    uint64_t value = 0;
    for (unsigned digits = 0, byte = 64; byte & 64 && digits < 6; digits++) {
        byte = target_u8(table->target, table->at++);
        value = value << 6 | (byte & 63);
    }
    return value;
}

bool frame_is_in_try(struct python *python, addr_t frame)
{
    enum { MAX_NESTING = 32, RERAISES = 1 };
    struct target *target = python->target;
    const struct python_layout *layout = &python->layout;
    if (layout->frame.open_blocks)
        return target_u32(target, frame + layout->frame.open_blocks);
    addr_t code = frame_code(python, frame),
           bytes = target_word(target, code + layout->code.handlers);
    uint64_t size = target_word(target, bytes + OBJECT_SIZE);
    /* The instruction after the yield, since an await has a handler for the yield alone. */
    uint64_t at = (target_word(target, frame + layout->frame.instruction) - code -
                   layout->code.instructions) /
                      2 +
                  1;
    for (int depth = 0; depth < MAX_NESTING && size <= MAX_LINE_TABLE; depth++) {
        struct line_table table = {target, bytes + BYTES_DATA, bytes + BYTES_DATA + size};
        uint64_t start, length, handler, flags;
        do {
            if (table.at >= table.end)
                return false;
            start = next_handler_field(&table);
            length = next_handler_field(&table);
            handler = next_handler_field(&table);
            flags = next_handler_field(&table);
        } while (at - start >= length);
        /* The others are a with statement's, or the compiler's own. */
        if (!(flags & RERAISES))
            return true;
        at = handler;
    }
    return false;
}

static addr_t names_of(struct python *python, addr_t code, size_t group)
{
    int offset = python->layout.code.names[group];
    return offset ? target_word(python->target, code + offset) : 0;
}

uint64_t code_variable_count(struct python *python, addr_t code)
{
    uint64_t count = 0;
    for (size_t group = 0; group < LENGTH(python->layout.code.names); group++)
        count += python_tuple_size(python, names_of(python, code, group));
    return count;
}

addr_t code_variable_name(struct python *python, addr_t code, uint64_t index)
{
    for (size_t group = 0; group < LENGTH(python->layout.code.names); group++) {
        addr_t names = names_of(python, code, group);
        if (index < python_tuple_size(python, names))
            return python_tuple_item(python, names, index);
        index -= python_tuple_size(python, names);
    }
    return 0;
}

bool code_is_library(struct python *python, addr_t code)
{
    CLEANUP(text_free) struct text file = {0};
    python_add_string(python, target_word(python->target, code + python->layout.code.file), &file);
    return python_is_library(python, text_string(&file));
}

bool frame_slots_in_use(struct python *python, addr_t frame, uint64_t *count)
{
    struct target *target = python->target;
    const struct python_layout *layout = &python->layout;
    int64_t slots;
    if (layout->frame.stack_pointer) {
        addr_t pointer = target_word(target, frame + layout->frame.stack_pointer);
        slots = (int64_t)(pointer - frame - layout->frame.slots) / 8;
    } else if (layout->frame.stack_top) {
        slots = (int32_t)target_u32(target, frame + layout->frame.stack_top);
    } else {
        slots = (int32_t)target_u32(target, frame + layout->frame.stack_depth);
        if (slots >= 0)
            slots += (int64_t)code_variable_count(python, frame_code(python, frame));
    }
    *count = slots;
    return slots >= 0;
}
