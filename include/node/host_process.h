#pragma once

#include <sys/types.h>

/* The process through which to see the node. That is PID 1, unless this container's runtime has a
 * mount namespace of its own, as CRI-O has with KUBENSMNT. Then it is the container's monitor,
 * which lives in that namespace for as long as the container does. */
pid_t pl_host_process(void);
