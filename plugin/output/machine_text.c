#include "output/machine_text.h"

#include "base/duration.h"
#include "base/map.h"
#include "base/text.h"
#include "output/json.h"
#include "output/outside.h"
#include "output/table.h"
#include "output/terminal.h"

#include <string.h>

enum { COLUMN_COUNT = 10, COLUMN_GAP = 2, LEAST_COMMAND = 16, USUAL_COMMAND = 100, MAX_NOTES = 3 };

const char *short_command(struct arena *arena, const char *command, size_t columns)
{
    const char *slash = memrchr(command, '/', strcspn(command, " "));
    command = slash ? slash + 1 : command;
    if (terminal_columns(command) <= columns)
        return command;
    return arena_format(arena, "%.*s…", (int)terminal_fit(command, columns - 1), command);
}

static const char *size_cell(struct arena *arena, bool is_known, uint64_t bytes)
{
    return is_known ? arena_string(arena, size_text(bytes).text) : "-";
}

static const char *floor_cell(struct arena *arena, const struct floor *floor)
{
    if (floor->trend == TREND_RISING && floor->per_second)
        return arena_format(arena, "rising %s/s", size_text(floor->per_second).text);
    return floor->trend == TREND_UNKNOWN ? "-" : trend_name(floor->trend);
}

static void add_row(struct table *table, const struct machine *machine,
                    const struct machine_row *row)
{
    struct arena *arena = &table->arena;
    const char *card = row->card >= 0 ? arena_format(arena, "%d", row->card) : "-";
    table_row(table, machine->cards.count ? card : "", arena_format(arena, "%d", row->pid),
              row->uid >= 0 ? arena_format(arena, "%lld", row->uid) : "-",
              row->has_counters ? arena_format(arena, "cuda:%d", row->counters.index) : "-",
              machine->has_driver ? size_cell(arena, row->has_driver_bytes, row->driver_bytes) : "",
              size_cell(arena, row->has_cache, row->counters.reserved),
              size_cell(arena, row->has_counters, row->counters.allocated),
              size_cell(arena, row->has_cache, row->counters.peak_allocated),
              floor_cell(arena, &row->floor), row->command ? row->command : "(not visible here)");
}

/* The commands get what the other columns leave of the terminal's width. */
static void shorten_commands(struct table *table, size_t width)
{
    size_t taken = 0;
    for (size_t column = 0; column + 1 < COLUMN_COUNT; column++) {
        size_t widest = 0;
        for (size_t i = column; i < table->cells.count; i += COLUMN_COUNT)
            if (terminal_columns(table->cells.items[i]) > widest)
                widest = terminal_columns(table->cells.items[i]);
        taken += widest ? widest + COLUMN_GAP : 0;
    }
    size_t room = width > taken + LEAST_COMMAND ? width - taken : LEAST_COMMAND;
    for (size_t i = COLUMN_COUNT - 1; i < table->cells.count; i += COLUMN_COUNT)
        table->cells.items[i] =
            short_command(&table->arena, table->cells.items[i], width ? room : USUAL_COMMAND);
}

static void print_problems(FILE *out, const struct machine *machine)
{
    CLEANUP(map_free) struct map told = {0};
    vec_each (row, &machine->rows)
        if (row->problem && map_put(&told, row->pid, 0) && told.count <= MAX_NOTES)
            terminal_prose(out, "Note: %s\n", row->problem);
    if (told.count > MAX_NOTES)
        terminal_prose(out, "%zu more cannot be read; --json says why.\n", told.count - MAX_NOTES);
}

/* Only a job's own properties tell the kind of memory, and one note is enough for like cards. */
static void print_sharing(FILE *out, const struct machine *machine)
{
    CLEANUP(map_free) struct map told = {0};
    vec_each (row, &machine->rows) {
        enum memory_kind kind = row->counters.memory_kind;
        if (!memory_is_shared(kind) || !map_put(&told, kind, 0))
            continue;
        CLEANUP(text_free) struct text card = {0};
        text_format(&card, "The card of process %d", row->pid);
        outside_print_sharing(out, "", text_string(&card), kind);
    }
}

static void print_next_step(FILE *out, const struct machine *machine)
{
    const struct machine_row *largest = NULL, *rising = NULL;
    vec_each (row, &machine->rows) {
        if (row->has_counters && (!largest || row->counters.reserved > largest->counters.reserved))
            largest = row;
        if (row->floor.trend == TREND_RISING &&
            (!rising || row->floor.per_second > rising->floor.per_second))
            rising = row;
    }
    if (rising)
        terminal_prose(out,
                       "The floor of process %d rose in the %s watched, as it would in a leak or "
                       "while a model loads. `gpumem explain --pid %d --watch 30s` names what "
                       "grows.\n",
                       rising->pid, duration_text(rising->watched).text, rising->pid);
    else if (largest)
        terminal_prose(out, "`gpumem explain --pid %d` says why that process has so much.\n",
                       largest->pid);
}

void machine_print_text(FILE *out, const struct machine *machine)
{
    vec_each (card, &machine->cards)
        if (card->has_figures)
            fprintf(out, "GPU %d: %s of %s used\n", card->index, size_text(card->used).text,
                    size_text(card->capacity).text);
        else
            fprintf(out, "GPU %d: nvidia-smi does not say how much is used\n", card->index);
    if (machine->rows.count) {
        CLEANUP(table_free) struct table table = {.alignment = "rrrlrrrrll"};
        table_row(&table, machine->cards.count ? "GPU" : "", "PID", "UID", "DEVICE",
                  machine->has_driver ? "DRIVER" : "", "RESERVED", "ALLOCATED", "PEAK", "FLOOR",
                  "COMMAND");
        vec_each (row, &machine->rows)
            add_row(&table, machine, row);
        shorten_commands(&table, terminal_of(out).width);
        table_print(&table, out);
    } else {
        fputs("No GPU process was found.\n", out);
    }
    if (!machine->has_driver)
        terminal_prose(out,
                       "nvidia-smi gave no answer, so this has only the PyTorch processes that "
                       "this user may see.\n");
    print_sharing(out, machine);
    print_problems(out, machine);
    print_next_step(out, machine);
}

static void json_row(struct json *json, const struct machine_row *row)
{
    const struct floor *floor = &row->floor;
    json_open_object(json, NULL);
    json_number(json, "pid", row->pid);
    json_number_if(json, "uid", row->uid >= 0, row->uid);
    json_string(json, "command", row->command);
    json_number_if(json, "gpu", row->card >= 0, row->card);
    json_string(json, "uuid", row->uuid);
    json_number_if(json, "device", row->has_counters, row->counters.index);
    json_string(json, "memory_kind", memory_kind_names[row->counters.memory_kind]);
    json_number_if(json, "driver_bytes", row->has_driver_bytes, row->driver_bytes);
    json_number_if(json, "reserved", row->has_cache, row->counters.reserved);
    json_number_if(json, "allocated", row->has_counters, row->counters.allocated);
    json_number_if(json, "peak_allocated", row->has_cache, row->counters.peak_allocated);
    json_number_if(json, "ooms", row->has_cache, row->counters.ooms);
    json_open_object(json, "floor");
    json_string(json, "trend", trend_name(floor->trend));
    json_number_if(json, "bytes", floor->trend != TREND_UNKNOWN, floor->level);
    json_number_if(json, "per_second", floor->per_second, floor->per_second);
    json_close_object(json);
    json_string(json, "problem", row->problem);
    json_close_object(json);
}

void machine_print_json(FILE *out, const struct machine *machine)
{
    struct json json = json_begin(out);
    json_number(&json, "time", machine->time);
    json_boolean(&json, "driver_answered", machine->has_driver);
    json_open_list(&json, "gpus");
    vec_each (card, &machine->cards) {
        json_open_object(&json, NULL);
        json_number(&json, "gpu", card->index);
        json_string(&json, "uuid", card->uuid);
        json_number_if(&json, "used", card->has_figures, card->used);
        json_number_if(&json, "capacity", card->has_figures, card->capacity);
        json_close_object(&json);
    }
    json_close_list(&json);
    json_open_list(&json, "processes");
    vec_each (row, &machine->rows)
        json_row(&json, row);
    json_close_list(&json);
    json_end(&json);
}
