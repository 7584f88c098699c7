#pragma once

#include <stdbool.h>

bool pl_capability_is_held(unsigned capability);

/* Gives up a capability for good. It binds the calling thread and those that it starts later, so
 * call it while there is only one. */
int pl_capability_drop(unsigned capability);
