/* The images that CRI-O's configuration keeps from the kubelet's collection. Zeroed, it is empty.
 */
#pragma once

#include <stdbool.h>

#include "node/host.h"

struct pl_crio_pins {
    char **patterns;
    size_t count;
};

/* Takes `pinned_images` from every file, though a later one may replace it: a pin too many only
 * leaves an image uncounted. */
int pl_crio_pins_read(const struct pl_host *host, struct pl_crio_pins *pins);
void pl_crio_pins_done(struct pl_crio_pins *pins);

/* Whether a pattern is any part of the name, which is true of all that CRI-O would match. */
bool pl_crio_pins_match(const struct pl_crio_pins *pins, const char *name);
