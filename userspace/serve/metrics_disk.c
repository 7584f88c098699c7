#include "serve/metrics_disk.h"

#include "base/text.h"
#include "report/report.h"
#include "serve/roles.h"

static void write_split(struct pl_prometheus *text, const struct pl_report *report)
{
    pl_prometheus_family(text, "filesystem_used_bytes",
                         "Space in use, by part: runningPods, finishedPods, imagesInUse, "
                         "unusedImages, deletedOpen or rest.");
    for (size_t i = 0; report && i < report->filesystem_count; i++) {
        const struct pl_report_filesystem *fs = &report->filesystems[i];
        struct pl_roles_text roles = pl_roles_format(fs->roles);
        for (enum pl_disk_part part = 0; part < PL_PART_COUNT; part++)
            if (pl_report_knows_part(fs, part))
                pl_prometheus_integer(text,
                                      PL_LABELS("device", fs->device, "roles", roles.text, "part",
                                                pl_disk_part_name(part)),
                                      fs->split_bytes[part]);
    }
}

/* Pods of one name, one after the other, are one series. */
static bool are_namesakes(const struct pl_view_grower *a, const struct pl_view_grower *b)
{
    return a->roles == b->roles && pl_text_equal(a->kind, b->kind) &&
           pl_text_equal(a->namespace, b->namespace) && pl_text_equal(a->name, b->name);
}

static void write_grower(struct pl_prometheus *text, const struct pl_view *view, size_t index)
{
    const struct pl_view_grower *grower = &view->growers[index];
    struct pl_roles_text roles = pl_roles_format(grower->roles);
    char name[2 * 256];
    int64_t bytes = 0;

    for (size_t i = 0; i < view->grower_count; i++) {
        if (!are_namesakes(grower, &view->growers[i]))
            continue;
        if (i < index)
            return;
        bytes += view->growers[i].grown_bytes;
    }
    snprintf(name, sizeof(name), "%s%s%s", grower->namespace ?: "", grower->namespace ? "/" : "",
             grower->name);
    pl_prometheus_integer(text,
                          PL_LABELS("device", grower->device, "roles", roles.text, "kind",
                                    grower->kind, "grower", name),
                          bytes);
}

void pl_metrics_write_disks(struct pl_prometheus *text, const struct pl_view *view)
{
    write_split(text, view->report);
    pl_prometheus_family(text, "grower_grown_bytes",
                         "Space that a pod, a systemd unit or a process added in the last ten "
                         "minutes; up to ten for each filesystem.");
    for (size_t i = 0; i < view->grower_count; i++)
        write_grower(text, view, i);
    pl_prometheus_single(text, "grower_events_lost_total",
                         "Signs of writing that came faster than the agent read them; the growers' "
                         "figures may then be too low.",
                         view->grower_events_lost_total);
    pl_prometheus_single(text, "kubelet_evictions_total",
                         "Pods that the kubelet itself evicted over disk.",
                         view->counters.kubelet_evictions_total);
}
