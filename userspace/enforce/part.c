#include "enforce/part.h"

#include "base/text.h"

const char *pl_part_kind_name(enum pl_part_kind kind)
{
    static const char *const names[PL_PART_KIND_COUNT] = {
        [PL_PART_EMPTY_DIR] = "emptyDir",
        [PL_PART_MEMORY_DIR] = "memoryEmptyDir",
        [PL_PART_CONFIG_MAP] = "configMap",
        [PL_PART_LAYER] = "layer",
        [PL_PART_LOGS] = "logs",
        [PL_PART_HOSTS] = "hosts",
        [PL_PART_TERMINATION_LOG] = "terminationLog",
        [PL_PART_IMAGE_VOLUME] = "imageVolume",
    };
    return names[kind];
}

bool pl_part_is_of_container(const struct pl_part *part)
{
    return part->kind == PL_PART_LAYER || part->kind == PL_PART_TERMINATION_LOG ||
           part->kind == PL_PART_IMAGE_VOLUME || (part->kind == PL_PART_LOGS && *part->name);
}

static bool is_in_pod_total(const struct pl_part *part, struct pl_counting counting)
{
    if (part->exited || part->kind == PL_PART_MEMORY_DIR)
        return false;
    if (part->kind == PL_PART_TERMINATION_LOG)
        return counting.count == PL_COUNT_HELD;
    if (part->kind == PL_PART_IMAGE_VOLUME)
        return counting.count == PL_COUNT_HELD && counting.image_volumes;
    return true;
}

static bool is_counted(const struct pl_part *part, enum pl_cause cause, const char *subject,
                       struct pl_counting counting)
{
    if (cause == PL_CAUSE_EMPTY_DIR)
        return (part->kind == PL_PART_EMPTY_DIR || part->kind == PL_PART_MEMORY_DIR) &&
               pl_text_equal(part->name, subject);
    if (cause != PL_CAUSE_CONTAINER)
        return is_in_pod_total(part, counting);
    if (part->on_image_disk && counting.count == PL_COUNT_KUBELET)
        return false;
    return pl_part_is_of_container(part) && pl_text_equal(part->name, subject) &&
           is_in_pod_total(part, counting);
}

enum pl_share pl_part_share(const struct pl_part *part, enum pl_cause cause, const char *subject,
                            struct pl_counting counting)
{
    if (!is_counted(part, cause, subject, counting))
        return PL_SHARE_NONE;
    /* A rotated log that is unlinked and still open is held by a shipper, not by the pod. */
    if (counting.count == PL_COUNT_KUBELET || part->kind == PL_PART_LOGS)
        return PL_SHARE_LINKED;
    return PL_SHARE_ALL;
}
