/* One frame of `top --watch`. */
#pragma once

#include "inspect/tables.h"

#define PL_SCANNING_NOTE "pods still being scanned: %zu; their figures may be too low"

struct pl_frame {
    const pl_json *usage; /* the latest that could be had */
    int64_t usage_time_ns;
    const char *failure; /* why it is not the present one, or NULL */
    enum pl_level level;
    enum pl_order order;
    struct pl_table_style style;
    int width;
    int height;
};

/* Draws over the whole screen. It changes no mode of the terminal, so no signal needs handling. */
void pl_screen_draw(struct pl_terminal *terminal, const struct pl_frame *frame);
