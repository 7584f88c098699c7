#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"

#define WORD_MAX 63

bool pl_text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *pl_text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool pl_text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

char *pl_text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The length of the character at `bytes`, or 0 if it is not valid UTF-8. mbrtowc() would need a
 * locale, which the image does not have. */
static size_t decode_character(const char *bytes, uint32_t *ret)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    uint32_t lead = (unsigned char)bytes[0];
    size_t length = (size_t)__builtin_clz(~(lead << 24));

    if (length == 0) {
        *ret = lead;
        return 1;
    }
    if (length == 1 || length > 4)
        return 0;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        code = code << 6 | (uint32_t)(bytes[i] & 0x3f);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    *ret = code;
    return length;
}

static bool steers_a_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static char *escape(const char *bytes, bool controls_too)
{
    char *text = malloc(strlen(bytes) * strlen("\\xNN") + 1), *out = text;
    if (!text)
        return NULL;

    while (*bytes) {
        uint32_t code = 0;
        size_t length = decode_character(bytes, &code);
        if (length == 0 || (controls_too && steers_a_terminal(code))) {
            out += sprintf(out, "\\x%02x", (unsigned char)*bytes++);
        } else {
            out = mempcpy(out, bytes, length);
            bytes += length;
        }
    }
    *out = '\0';
    return text;
}

char *pl_text_valid_utf8(const char *bytes)
{
    return escape(bytes, false);
}

char *pl_text_printable(const char *bytes)
{
    return escape(bytes, true);
}

int pl_text_assign(char **slot, const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return -ENOMEM;
    free(*slot);
    *slot = copy;
    return 0;
}

void pl_text_truncate(char *text, size_t max_bytes)
{
    if (strlen(text) <= max_bytes)
        return;
    while (max_bytes > 0 && is_continuation(text[max_bytes]))
        max_bytes--;
    text[max_bytes] = '\0';
}

size_t pl_text_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, WORD_MAX), b_length = strnlen(b, WORD_MAX);
    int64_t edits[WORD_MAX + 1][WORD_MAX + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = (int64_t)(i + j);
                continue;
            }
            edits[i][j] = pl_min(pl_min(edits[i - 1][j], edits[i][j - 1]) + 1,
                                 edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                edits[i][j] = pl_min(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return (size_t)edits[a_length][b_length];
}

uint32_t pl_text_hash(const char *text)
{
    uint32_t hash = 0x811c9dc5;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x01000193;
    return hash;
}
