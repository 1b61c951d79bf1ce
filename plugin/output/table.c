#include "output/table.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

void table_add_row(struct table *table, const char *const *cells)
{
    for (size_t i = 0; table->alignment[i]; i++)
        vec_push(&table->cells, arena_string(&table->arena, cells[i]));
}

static int width_of(const char *cell)
{
    int width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

void table_print(const struct table *table, FILE *out)
{
    size_t columns = strlen(table->alignment);
    AUTO_FREE int *widths = allocate(columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++)
        if (width_of(table->cells.items[i]) > widths[i % columns])
            widths[i % columns] = width_of(table->cells.items[i]);

    int owed = 0; /* spaces are put off until text follows them, so no line ends in any */
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % columns;
        const char *cell = table->cells.items[i];
        int padding = widths[column] - width_of(cell);
        bool right = table->alignment[column] == 'r';
        owed += right ? padding : 0;
        if (*cell) {
            fprintf(out, "%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += (right ? 0 : padding) + (widths[column] ? 2 : 0);
        if (column == columns - 1) {
            fputc('\n', out);
            owed = 0;
        }
    }
}

void table_free(struct table *table)
{
    free((void *)table->cells.items);
    arena_free(&table->arena);
}
