/* Reads a runtime's image store from its files, which needs neither its socket nor a walk.
 *
 * `layers` is the directory that holds containers' writable layers, as this process opens it. Each
 * fills in an empty store, and gives -EAGAIN if the runtime changed its files meanwhile. */
#pragma once

#include "base/error.h"
#include "images/store.h"
#include "node/host.h"

struct pl_runtime {
    /* It changes whenever the store may have. */
    int64_t (*version)(const char *layers);
    int (*read)(const struct pl_host *host, const char *layers, struct pl_image_store *store,
                struct pl_error *error);
};

extern const struct pl_runtime pl_containerd, pl_crio;

/* NULL for a directory that is neither's. */
const struct pl_runtime *pl_runtime_of(const char *layers);

/* When a file below a directory last changed, or 0. */
int64_t pl_changed_ns(const char *directory, const char *name);
