#pragma once

#include "kube/config.h"

/* Runs the configuration's credential plugin, and gives the ExecCredential that it printed. */
int pl_exec_plugin_run(const struct pl_kube_config *config, pl_json **ret, struct pl_error *error);
