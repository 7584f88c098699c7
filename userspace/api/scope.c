#include "api/scope.h"

const char *pl_scope_kind_name(enum pl_scope_kind kind)
{
    static const char *const names[PL_SCOPE_KIND_COUNT] = {
        [PL_SCOPE_EMPTY_DIR] = "emptyDir",
        [PL_SCOPE_MEMORY_DIR] = "memoryEmptyDir",
        [PL_SCOPE_CONFIG_MAP] = "configMap",
        [PL_SCOPE_LAYER] = "layer",
        [PL_SCOPE_LOGS] = "logs",
        [PL_SCOPE_HOSTS] = "hosts",
        [PL_SCOPE_TERMINATION_LOG] = "terminationLog",
        [PL_SCOPE_IMAGE_VOLUME] = "imageVolume",
        [PL_SCOPE_SANDBOX_FILES] = "sandboxFiles",
    };
    return names[kind];
}
