/* The node's directories, as this process can reach them. */
#pragma once

#include "base/error.h"
#include "node/layout.h"

struct pl_node_view_options {
    int64_t host_pid; /* the process whose view of the filesystem is the node's; 0 to find it */
    const char *kubelet_root; /* NULL to find it */
    const char *pod_logs_root;
};

/* It must not move. */
struct pl_node_view {
    char host_root[32];
    char host_mountinfo[32];
    struct pl_layout layout;
    struct pl_error blind; /* why the node cannot be read, or empty */
    char *kubelet_path;    /* these three as we open them */
    char *logs_path;
    char *layer_path; /* NULL until a container has been seen */
};

/* Fails only for want of memory: an agent that cannot see its node stays up to say so. */
int pl_node_view_init(struct pl_node_view *view, const struct pl_node_view_options *options);
void pl_node_view_done(struct pl_node_view *view);
void pl_node_view_note_layer(struct pl_node_view *view, const char *upperdir);
