#include "pods/node_view.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "node/host_process.h"

#define USUAL_KUBELET_ROOT "/var/lib/kubelet"

static char *reachable(const struct pl_host *host, const char *path)
{
    char *resolved;
    return pl_host_path(host, path, &resolved) == 0 ? resolved
                                                    : pl_text_format("%s%s", host->root, path);
}

int pl_node_view_init(struct pl_node_view *view, const struct pl_node_view_options *options)
{
    struct pl_layout *layout = &view->layout;
    int64_t pid = options->host_pid ?: pl_host_process();

    snprintf(view->host_root, sizeof(view->host_root), "/proc/%" PRId64 "/root", pid);
    snprintf(view->host_mountinfo, sizeof(view->host_mountinfo), "/proc/%" PRId64 "/mountinfo",
             pid);
    layout->host = (struct pl_host){ view->host_root, view->host_mountinfo };
    layout->pod_logs_root = options->pod_logs_root;

    int r = pl_text_assign(&layout->kubelet_root, options->kubelet_root);
    if (r < 0 || pl_layout_survey(layout, &view->blind) == -ENOMEM)
        return -ENOMEM;
    view->kubelet_path = reachable(&layout->host, layout->kubelet_root ?: USUAL_KUBELET_ROOT);
    view->logs_path = reachable(&layout->host, layout->pod_logs_root);
    return view->kubelet_path && view->logs_path ? 0 : -ENOMEM;
}

void pl_node_view_done(struct pl_node_view *view)
{
    free(view->layout.kubelet_root);
    free(view->kubelet_path);
    free(view->logs_path);
    free(view->layer_path);
}

/* Layers come and go, but the directory that holds them lasts. */
void pl_node_view_note_layer(struct pl_node_view *view, const char *upperdir)
{
    if (view->layer_path || !upperdir)
        return;
    PL_AUTO(pl_freep) char *layers = pl_text_format("%s/../..", upperdir);
    if (layers)
        pl_host_path(&view->layout.host, layers, &view->layer_path);
}
