/* Reads the kubelet's thresholds where the kubelet itself does. Its /configz would need a right
 * that also runs commands in any container, or a serving certificate that few clusters can verify.
 */
#pragma once

#include <sys/types.h>

#include "kube/backoff.h"
#include "node/thresholds.h"

/* True of root's process named "kubelet" in the node's own PID namespace. A pod can take the name,
 * but not the namespace. */
bool pl_kubelet_is(const char *proc_root, pid_t pid);
/* Its PID, or -ESRCH: k3s, for one, runs the kubelet inside another program. */
pid_t pl_kubelet_find(const char *proc_root);

/* From its --config, --config-dir, --eviction-hard and --eviction-soft, in that order. */
int pl_kubelet_thresholds_of_process(const char *proc_root, pid_t pid, struct pl_thresholds *ret,
                                     struct pl_error *error);
/* From a file, or a directory of drop-ins, as the node under `root` spells it. */
int pl_kubelet_thresholds_at(const char *root, const char *path, struct pl_thresholds *ret,
                             struct pl_error *error);

/* Keeps `thresholds` those of the running kubelet. The files are read once for each kubelet, as an
 * edit does nothing until it restarts. While none can be read, the last ones stay. */
struct pl_kubelet_follower {
    struct pl_thresholds thresholds;

    const char *proc_root;
    const char *host_root;
    const char *path;
    pid_t pid;
    int failure;
    struct pl_backoff backoff;
    int64_t next_look_ns;
};

/* With a `path`, follows that in place of the process, and fails if it cannot be read now. */
int pl_kubelet_follower_init(struct pl_kubelet_follower *follower, const char *proc_root,
                             const char *host_root, const char *path, struct pl_error *error);
/* Cheap unless a look is due. */
void pl_kubelet_follow(struct pl_kubelet_follower *follower, int64_t now_ns);
