#include "inspect/screen.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "inspect/recorded.h"

#define MAX_DISKS 3

#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"

static void print_title(struct pl_terminal *terminal, const struct pl_frame *frame)
{
    int64_t held_bytes = 0;
    PL_JSON_FOREACH (pod, pl_json_at(frame->usage, "pods"))
        held_bytes = pl_add_saturating(held_bytes, pl_figure(pod, "heldBytes"));

    char clock[16];
    time_t seconds = frame->usage_time_ns / PL_SECOND;
    strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &(struct tm){ 0 }));
    pl_say(terminal, PL_TONE_HEADING, "plimsoll top");
    pl_say_line(terminal, "  %s  nodes: %zu  pods: %zu  held: %s  (Ctrl-C quits)", clock,
                pl_json_count(pl_json_at(frame->usage, "nodes")),
                pl_json_count(pl_json_at(frame->usage, "pods")), pl_size_format(held_bytes).text);

    const pl_json *problems = pl_json_at(frame->usage, "problems"),
                  *first = pl_json_first(problems);
    size_t scanning = pl_count_scanning_pods(frame->usage);
    if (frame->failure)
        pl_say(terminal, PL_TONE_BAD, "Not current: %s", frame->failure);
    else if (first)
        pl_say(terminal, PL_TONE_WARNING, "Nodes missing: %zu. %s: %s", pl_json_count(problems),
               pl_json_string_or(first, "node", ""), pl_json_string_or(first, "message", ""));
    else if (scanning > 0)
        pl_say(terminal, PL_TONE_WARNING, PL_SCANNING_NOTE, scanning);
    else
        pl_say(terminal, PL_TONE_PLAIN, "%s",
               pl_recorded_freshness(frame->usage, frame->usage_time_ns).text);
    fputc('\n', terminal->out);
}

/* Returns the lines that it took. */
static int print_fullest_disks(struct pl_terminal *terminal, const struct pl_frame *frame)
{
    struct pl_table_style style = {
        .bars = true, .some_pods = true, .max_width = frame->width, .max_rows = MAX_DISKS
    };
    PL_AUTO(pl_rows_done) struct pl_rows disks = { 0 };
    if (pl_rows_build(frame->usage, PL_LEVEL_NODES, PL_ORDER_PERCENT, &disks) < 0 ||
        disks.count == 0)
        return 0;
    pl_tables_print(terminal, &disks, PL_LEVEL_NODES, style);
    fputc('\n', terminal->out);
    return (int)pl_min((int64_t)disks.count, MAX_DISKS) + 2;
}

static void compose(struct pl_terminal *terminal, const struct pl_frame *frame)
{
    /* Less the title's two, the headings, the count of rows left out and the cursor's. */
    int lines = frame->height - 5;
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };

    print_title(terminal, frame);
    if (frame->level != PL_LEVEL_NODES)
        lines -= print_fullest_disks(terminal, frame);
    if (pl_rows_build(frame->usage, frame->level, frame->order, &rows) < 0) {
        terminal->error = -ENOMEM;
        return;
    }

    struct pl_table_style style = frame->style;
    style.bars = true;
    style.max_width = frame->width;
    style.max_rows = (size_t)pl_max(lines, 1);
    pl_tables_print(terminal, &rows, frame->level, style);
    if (rows.count > style.max_rows)
        pl_say_line(terminal, "and %zu more", rows.count - style.max_rows);
}

/* Colour codes take no room, and are kept to the end so that each is undone. */
static void put_clipped(FILE *out, const char *line, int width)
{
    bool in_code = false;

    fputs(ERASE_LINE, out);
    for (; *line; line++) {
        in_code |= *line == '\033';
        width -= !in_code && (*line & 0xc0) != 0x80;
        if (in_code || width >= 0)
            fputc(*line, out);
        in_code &= *line != 'm';
    }
    fputc('\n', out);
}

void pl_screen_draw(struct pl_terminal *terminal, const struct pl_frame *frame)
{
    PL_AUTO(pl_freep) char *text = NULL;
    size_t size;
    struct pl_terminal page = { .out = open_memstream(&text, &size), .color = terminal->color };
    if (page.out)
        compose(&page, frame);
    if (!page.out || fclose(page.out) != 0 || page.error < 0) {
        terminal->error = -ENOMEM;
        return;
    }

    char *rest = text;
    fputs(HOME, terminal->out);
    for (int line = 1; line < frame->height && rest && *rest; line++)
        put_clipped(terminal->out, strsep(&rest, "\n"), frame->width);
    fputs(ERASE_BELOW, terminal->out);
}
