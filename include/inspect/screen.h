/* One frame of `top --watch`. */
#pragma once

#include "inspect/tables.h"

struct pl_frame {
    const pl_json *usage; /* the latest that could be had */
    int64_t usage_time_ns;
    const char *failure; /* why it is not the present one, or NULL */
    enum pl_level level;
    enum pl_order order;
    struct pl_table_style style;
    int height;
};

/* Draws over the whole screen. The terminal is left in its usual modes after each
 * frame, so that no signal needs handling. */
void pl_screen_draw(struct pl_terminal *terminal, const struct pl_frame *frame);
