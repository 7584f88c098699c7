#include "api/view.h"

void pl_view_done(struct pl_view *view)
{
    for (size_t i = 0; i < view->pod_count; i++) {
        free(view->pods[i].scopes);
        free(view->pods[i].limits);
        free(view->pods[i].containers);
    }
    for (size_t i = 0; i < view->finished_pod_count; i++)
        free(view->finished_pods[i].scopes);
    free(view->finished_pods);
    free(view->growers);
    free(view->pods);
    *view = (struct pl_view){ 0 };
}
