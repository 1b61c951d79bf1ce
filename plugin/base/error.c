#include "base/error.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&message, format, arguments);
    va_end(arguments);

    struct error *error = allocate(1, sizeof *error);
    *error = (struct error){kind, text_take(&message)};
    return error;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

int error_exit_status(const struct error *error)
{
    if (!error)
        return 0;
    return error->kind == ERROR_CHECK ? 1 : error->kind == ERROR_USAGE ? 2 : 3;
}
