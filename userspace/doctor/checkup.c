#include "doctor/checkup.h"

#include <stdarg.h>

#define CHECK_WIDTH 13

static const struct {
    const char *name;
    enum pl_tone tone;
} grades[] = {
    [PL_GRADE_OK] = { "ok", PL_TONE_GOOD },
    [PL_GRADE_WARNING] = { "warn", PL_TONE_WARNING },
    [PL_GRADE_FAILURE] = { "fail", PL_TONE_BAD },
};

static void print(struct pl_terminal *terminal, const char *check, const struct pl_advice *advice,
                  const char *found)
{
    pl_say(terminal, grades[advice->grade].tone, "%-4s", grades[advice->grade].name);
    pl_say_line(terminal, "  %-*s%s", CHECK_WIDTH, check, found);
    if (advice->effect) {
        pl_say_line(terminal, "      %-*sEffect: %s", CHECK_WIDTH, "", advice->effect);
        pl_say_line(terminal, "      %-*sFix: %s", CHECK_WIDTH, "", advice->fix);
    }
    fflush(terminal->out);
}

static void add(struct pl_json_builder *json, const char *check, const struct pl_advice *advice,
                const char *found)
{
    pl_json_open_object(json, NULL);
    pl_json_add_string(json, "check", check);
    pl_json_add_string(json, "status", grades[advice->grade].name);
    pl_json_add_string(json, "found", found);
    pl_json_add_string(json, "effect", advice->effect);
    pl_json_add_string(json, "fix", advice->fix);
    pl_json_close(json);
}

void pl_checkup_note(struct pl_checkup *checkup, const char *check, const struct pl_advice *advice,
                     const char *format, ...)
{
    static const struct pl_advice all_is_well = { .grade = PL_GRADE_OK };
    char found[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found, sizeof(found), format, arguments);
    va_end(arguments);

    advice = advice ?: &all_is_well;
    checkup->counts[advice->grade]++;
    if (checkup->terminal)
        print(checkup->terminal, check, advice, found);
    else
        add(&checkup->json, check, advice, found);
}
