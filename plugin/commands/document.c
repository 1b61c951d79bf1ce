#include "commands/document.h"

#include "base/size.h"
#include "commands/capture.h"
#include "output/json.h"

struct document {
    struct new_file *file;
    void (*write)(FILE *out, const struct holdings *holdings);
    const char *next;
};

struct error *document_commit(struct call *call, struct new_file *file, const char *next)
{
    uint64_t size;
    struct error *error = new_file_commit(file, &size);
    if (error)
        return error;
    if (call_option(call, "--json")) {
        struct json json = json_begin(call->out);
        json_string(&json, "file", file->name);
        json_number(&json, "bytes", size);
        json_end(&json);
    } else {
        CLEANUP(text_free) struct text name = {0};
        text_add_sanitized(&name, file->name);
        fprintf(call->out, "Wrote %s (%s). %s\n", text_string(&name), size_text(size).text, next);
    }
    return NULL;
}

static struct error *print(struct call *call, const struct snapshot *snapshot, void *context)
{
    const struct document *document = context;
    CLEANUP(holdings_free) struct holdings holdings;
    holdings_init(&holdings, snapshot);
    document->write(document->file->stream, &holdings);
    return document_commit(call, document->file, document->next);
}

struct error *document_write(struct call *call,
                             void (*write)(FILE *out, const struct holdings *holdings),
                             const char *next)
{
    CLEANUP(new_file_close) struct new_file file;
    struct error *error = new_file_open(call->operand, &file);
    if (error)
        return error;
    return capture_and_print(call, CAPTURE_HOLDERS, print, &(struct document){&file, write, next});
}
