#pragma once

#include "api/view.h"
#include "serve/auth.h"

/* The text of /metrics, as a new string. It is made from the view alone, so a pod's series end with
 * the pod. */
int pl_metrics_render(const struct pl_view *view,
                      const int64_t file_requests_total[PL_AUTH_VERDICT_COUNT], char **ret);
