#include "output/json.h"

#include "base/text.h"

enum { SCHEMA = 1 };

static void put_string(FILE *out, const char *string)
{
    putc_unlocked('"', out);
    while (*string) {
        const char *start = string;
        uint32_t c = (unsigned char)*string;
        if (c >= 0x20 && c < 0x7f && c != '"' && c != '\\')
            putc_unlocked(*string++, out);
        else if (!utf8_next(&string, &c))
            fputs("\\ufffd", out);
        else if (c == '"' || c == '\\')
            fprintf(out, "\\%c", (char)c);
        else if (c < 0xa0)
            fprintf(out, "\\u%04x", c);
        else
            fwrite(start, 1, string - start, out);
    }
    putc_unlocked('"', out);
}

static void put_number(FILE *out, uint64_t value, unsigned base)
{
    char digits[24], *first = digits + sizeof digits;
    do
        *--first = "0123456789abcdef"[value % base];
    while (value /= base);
    fwrite_unlocked(first, 1, digits + sizeof digits - first, out);
}

static void start_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs_unlocked(", ", json->out);
    json->needs_comma = true;
    if (key) {
        put_string(json->out, key);
        fputs_unlocked(": ", json->out);
    }
}

static void open_bracket(struct json *json, const char *key, char bracket)
{
    start_value(json, key);
    putc_unlocked(bracket, json->out);
    json->needs_comma = false;
}

static void close_bracket(struct json *json, char bracket)
{
    putc_unlocked(bracket, json->out);
    json->needs_comma = true;
}

struct json json_begin(FILE *out)
{
    struct json json = {.out = out};
    json_open_object(&json, NULL);
    json_number(&json, "schema", SCHEMA);
    return json;
}

void json_end(struct json *json)
{
    fputs("}\n", json->out);
}

void json_open_object(struct json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void json_close_object(struct json *json)
{
    close_bracket(json, '}');
}

void json_open_list(struct json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void json_close_list(struct json *json)
{
    close_bracket(json, ']');
}

void json_null(struct json *json, const char *key)
{
    start_value(json, key);
    fputs_unlocked("null", json->out);
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (!value) {
        json_null(json, key);
        return;
    }
    start_value(json, key);
    put_string(json->out, value);
}

void json_number(struct json *json, const char *key, uint64_t value)
{
    start_value(json, key);
    put_number(json->out, value, 10);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    start_value(json, key);
    fputs(value < 0 ? "-" : "", json->out);
    put_number(json->out, value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
}

void json_number_if(struct json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        json_number(json, key, value);
    else
        json_null(json, key);
}

void json_address(struct json *json, const char *key, addr_t value)
{
    start_value(json, key);
    fputs_unlocked("\"0x", json->out);
    put_number(json->out, value, 16);
    putc_unlocked('"', json->out);
}

void json_boolean(struct json *json, const char *key, bool value)
{
    start_value(json, key);
    fputs_unlocked(value ? "true" : "false", json->out);
}
