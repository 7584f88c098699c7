#include "cli/flags.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/completion.h"

#define HELP_COLUMN 32
#define LINE_WIDTH 100

const char pl_flags_completing[] = "";

struct table {
    const struct pl_flag *flags;
    size_t count;
};

struct short_text {
    char text[256];
};

static struct short_text join_choices(const char *const *choices, const char *separator)
{
    struct short_text joined = { "" };
    for (size_t i = 0; choices[i]; i++) {
        size_t length = strlen(joined.text);
        snprintf(joined.text + length, sizeof(joined.text) - length, "%s%s", i ? separator : "",
                 choices[i]);
    }
    return joined;
}

static void print_wrapped(const char *text, int column)
{
    while (*text) {
        int word = (int)strcspn(text, " ");
        if (column >= HELP_COLUMN && column + 1 + word > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", word, text);
        text += word + (text[word] == ' ');
    }
    putchar('\n');
}

static void print_flag(const struct pl_flag *flag)
{
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    column += printf("--%s", flag->name);
    if (flag->choices)
        column += printf(" %s", join_choices(flag->choices, "|").text);
    else if (!flag->boolean)
        column += printf(" %s", flag->value_name ?: "VALUE");

    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    print_wrapped(flag->help, column);
}

static void print_help(const struct pl_usage_text *usage, struct table table)
{
    printf("Usage: plimsoll %s\n\n%s\n\nFlags:\n", usage->synopsis, usage->description);
    for (size_t i = 0; i < table.count; i++)
        print_flag(&table.flags[i]);
    print_flag(
        &(struct pl_flag){ "help", 'h', .help = "Show this text.", .boolean = &(bool){ 0 } });

    puts("\nExamples:");
    for (const char *line = usage->examples; *line;) {
        int length = (int)strcspn(line, "\n"), indent = (int)strspn(line, " ");
        printf("%s%.*s\n", indent == 0 && length > 0 ? "  " : "", length, line);
        line += length + (line[length] == '\n');
    }
}

static int store_count(const char *value, int64_t *count, struct pl_error *error)
{
    char *end;
    errno = 0;
    long long number = strtoll(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || errno)
        return pl_fail(error, -EINVAL, "\"%s\" is not a whole number", value);
    *count = number;
    return 0;
}

static int store_duration(const char *value, int64_t *duration_ns, struct pl_error *error)
{
    if (*value == '-' || pl_duration_parse(value, duration_ns) < 0)
        return pl_fail(error, -EINVAL,
                       "\"%s\" is not a duration: write one such as 500ms, 15s or 1h30m", value);
    return 0;
}

static int find_choice(const char *value, const char *const *choices, struct pl_error *error)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    return pl_fail(error, -EINVAL, "\"%s\" is not one of: %s", value,
                   join_choices(choices, ", ").text);
}

static int store(const struct pl_flag *flag, const char *value, struct pl_error *error)
{
    static const char *const truth[] = { "false", "true", NULL };

    if (flag->bytes)
        return pl_size_parse(value, flag->bytes, error);
    if (flag->count)
        return store_count(value, flag->count, error);
    if (flag->duration_ns)
        return store_duration(value, flag->duration_ns, error);
    if (flag->each) {
        const char *problem = flag->each(value, flag->context);
        return problem ? pl_fail(error, -EINVAL, "\"%s\": %s", value, problem) : 0;
    }
    if (flag->text) {
        *flag->text = value;
        return 0;
    }

    int index = find_choice(value, flag->boolean ? truth : flag->choices, error);
    if (index < 0)
        return index;
    if (flag->boolean)
        *flag->boolean = index;
    else
        *flag->choice = index;
    return 0;
}

static const struct pl_flag *find_by_name(struct table table, const char *name)
{
    for (size_t i = 0; i < table.count; i++)
        if (strcmp(table.flags[i].name, name) == 0)
            return &table.flags[i];
    return NULL;
}

static const struct pl_flag *find_by_letter(struct table table, char letter)
{
    for (size_t i = 0; i < table.count; i++)
        if (table.flags[i].letter == letter)
            return &table.flags[i];
    return NULL;
}

static const struct pl_flag *find_similar(struct table table, const char *name)
{
    const struct pl_flag *best = NULL;
    size_t best_distance = strlen(name) / 3 + 2;

    for (size_t i = 0; i < table.count && strlen(name) > 1; i++) {
        const struct pl_flag *flag = &table.flags[i];
        size_t distance = pl_text_after(flag->name, name) ? 1 : pl_text_distance(name, flag->name);
        if (distance < best_distance) {
            best = flag;
            best_distance = distance;
        }
    }
    return best;
}

/* Finds the flag that `word` names, and the value written in the same word, if any. */
static int identify(struct table table, const char *word, const struct pl_flag **ret_flag,
                    const char **ret_value, struct pl_error *error)
{
    bool is_long = word[1] == '-';
    const char *equals = strchrnul(word, '='), *value = *equals ? equals + 1 : NULL;
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "%.*s", (int)(equals - word) - 1 - is_long,
             word + 1 + is_long);

    const struct pl_flag *flag = find_by_name(table, name.text);
    if (!is_long) {
        /* "-limit" is a long flag short of a dash, not -l with the value "imit". */
        flag = flag ? NULL : find_by_letter(table, word[1]);
        value = word[2] ? word + 2 + (word[2] == '=') : NULL;
    }
    if (flag) {
        *ret_flag = flag;
        *ret_value = value;
        return 0;
    }

    const struct pl_flag *similar = find_similar(table, name.text);
    if (similar)
        return pl_fail(error, -EINVAL, "unknown flag %.*s: did you mean --%s?",
                       (int)(equals - word), word, similar->name);
    return pl_fail(error, -EINVAL, "unknown flag %.*s: see --help", (int)(equals - word), word);
}

/* Returns how many words the flag at words[0] took. If its value is missing, it is `*unfinished`.
 */
static int take_flag(struct table table, char **words, int count, const struct pl_flag **unfinished,
                     struct pl_error *error)
{
    const struct pl_flag *flag;
    const char *value;
    int taken = 1, r = identify(table, words[0], &flag, &value, error);
    if (r < 0)
        return r;

    /* As in -Aw, or -Aowide. */
    while (flag->boolean && value && value[-1] != '=') {
        *flag->boolean = true;
        flag = find_by_letter(table, *value);
        if (!flag)
            return pl_fail(error, -EINVAL, "unknown flag -%c in %s: see --help", *value, words[0]);
        value = value[1] ? value + 1 + (value[1] == '=') : NULL;
    }
    if (!value && flag->boolean)
        value = "true";
    if (!value && (count < 2 || strcmp(words[1], "--") == 0)) {
        *unfinished = flag;
        return pl_fail(error, -EINVAL, "--%s needs a value", flag->name);
    }
    if (!value)
        value = words[taken++];

    r = store(flag, value, error);
    return r < 0 ? pl_fail(error, r, "--%s: %s", flag->name, error->text) : taken;
}

static bool is_operand(const char *word)
{
    return word[0] != '-' || word[1] == '\0';
}

/* Passes over mistakes, since the line is not finished. */
static struct pl_cursor find_cursor(const struct pl_usage_text *usage, struct table table,
                                    char **words, int count)
{
    struct pl_cursor cursor = { .typed = words[--count], .in_flags = true };
    struct pl_error error;

    for (int i = 0, taken; i<count; i += taken> 0 ? taken : 1) {
        taken = 1;
        cursor.value_of = NULL;
        if (!cursor.in_flags || is_operand(words[i])) {
            cursor.operands_before++;
            cursor.in_flags = cursor.in_flags && !usage->runs_a_command;
        } else if (strcmp(words[i], "--") == 0) {
            cursor.in_flags = false;
        } else {
            taken = take_flag(table, words + i, count - i, &cursor.value_of, &error);
        }
    }
    if (cursor.in_flags && !cursor.value_of && *cursor.typed == '-' && strchr(cursor.typed, '='))
        identify(table, cursor.typed, &cursor.value_of, &cursor.typed, &error);
    return cursor;
}

int pl_flags_parse(const struct pl_usage_text *usage, const struct pl_flag *flags, size_t count,
                   int *argc, char **argv)
{
    struct table table = { flags, count };
    bool in_flags = true;
    int kept = 1;

    if (*argc > 2 && argv[1] == pl_flags_completing) {
        struct pl_cursor cursor = find_cursor(usage, table, argv + 2, *argc - 2);
        return pl_completion_end(pl_complete(usage, flags, count, &cursor));
    }
    for (int i = 1; i < *argc;) {
        if (!in_flags || is_operand(argv[i])) {
            argv[kept++] = argv[i++];
            in_flags = in_flags && !usage->runs_a_command;
        } else if (strcmp(argv[i], "--") == 0) {
            in_flags = false;
            i++;
        } else if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            print_help(usage, table);
            return EXIT_SUCCESS;
        } else {
            struct pl_error error;
            int taken =
                take_flag(table, argv + i, *argc - i, &(const struct pl_flag *){ 0 }, &error);
            if (taken < 0)
                return pl_usage_error("%s", error.text);
            i += taken;
        }
    }
    argv[kept] = NULL;
    *argc = kept;
    return PL_FLAGS_PARSED;
}
