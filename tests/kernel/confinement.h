/* Capabilities belong to a thread, and the meter's own threads inherit those in effect. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>

/* To those named in PLIMSOLL_TEST_CAPABILITIES, if it is set, less the bits of `without`. */
void confine(uint64_t without);
void unconfine(void);
