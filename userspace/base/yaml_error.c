#include "base/yaml_error.h"

#include <errno.h>
#include <string.h>

static yaml_mark_t mark_at_offset(const char *text, size_t offset)
{
    yaml_mark_t mark = { 0 };
    for (size_t i = 0; i < offset; i++) {
        mark.line += text[i] == '\n';
        mark.column = text[i] == '\n' ? 0 : mark.column + 1;
    }
    return mark;
}

/* What pasting from a web page or an editor leaves, and libyaml reports as something else. */
static const char *stray_text(const char *line, size_t length)
{
    if (memmem(line, length, "\xc2\xa0", 2))
        return "a no-break space; write an ordinary one";
    while (length > 0 && *line == ' ')
        line++, length--;
    if (length >= 3 && memcmp(line, "```", 3) == 0)
        return "a Markdown fence; remove it";
    if (length >= 2 && memcmp(line, "//", 2) == 0)
        return "a // comment; comments begin with #";
    return NULL;
}

/* Stray text begins a plain scalar, which may run on over a brace and into the next line. */
static int blame_stray_text(const char *text, size_t size, size_t problem_line,
                            struct pl_error *error)
{
    const char *line = text, *end = line + size;
    for (yaml_mark_t mark = { 0 }; mark.line <= problem_line && line < end; mark.line++) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line)) ?: end;
        const char *cause =
            mark.line + 2 >= problem_line ? stray_text(line, (size_t)(line_end - line)) : NULL;
        if (cause)
            return pl_fail(error, -EBADMSG, "line %zu: %s", mark.line + 1, cause);
        line = line_end + (line_end < end);
    }
    return 0;
}

int pl_yaml_syntax_error(const yaml_parser_t *parser, const char *text, size_t size,
                         struct pl_error *error)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return -ENOMEM;
    if (parser->error == YAML_READER_ERROR)
        return pl_yaml_fail(error, mark_at_offset(text, parser->problem_offset), -EBADMSG,
                            "%s; the file must be UTF-8 text", parser->problem);
    if (parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t')
        return pl_yaml_fail(error, parser->problem_mark, -EBADMSG,
                            "a tab; YAML indents with spaces");
    if (blame_stray_text(text, size, parser->problem_mark.line, error) < 0)
        return -EBADMSG;
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        return pl_yaml_fail(error, parser->problem_mark, -EBADMSG, "%s %s that began on line %zu",
                            parser->problem, parser->context, parser->context_mark.line + 1);
    return pl_yaml_fail(error, parser->problem_mark, -EBADMSG, "%s", parser->problem);
}
