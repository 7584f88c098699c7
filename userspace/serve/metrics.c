#include "serve/metrics.h"

#include <string.h>

#include "api/figures.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/version.h"
#include "serve/metrics_disk.h"
#include "serve/metrics_pods.h"
#include "serve/roles.h"

#define FILESYSTEM(field) offsetof(struct pl_report_filesystem, field)
#define DRIVER(field) offsetof(struct pl_report_driver, field)

struct family {
    const char *name;
    const char *help;
    size_t offset;
};

// clang-format off
static const struct family filesystem_families[] = {
    { "filesystem_capacity_bytes", "The size of the filesystem.", FILESYSTEM(capacity_bytes) },
    { "filesystem_available_bytes", "Space that is free for pods.", FILESYSTEM(available_bytes) },
    { "filesystem_threshold_bytes", "The kubelet evicts when less is available.", FILESYSTEM(threshold_bytes) },
    { "filesystem_pod_bytes", "Space that pods hold.", FILESYSTEM(pod_bytes) },
    { "filesystem_other_bytes", "Space in use by images and the system.", FILESYSTEM(other_bytes) },
    { "filesystem_promised_bytes", "Space promised to pods and not yet used.", FILESYSTEM(promised_bytes) },
    { "filesystem_headroom_bytes", "Available or in unused images, less the threshold and promises.", FILESYSTEM(headroom_bytes) },
    { "filesystem_capacity_inodes", "Inodes in all; 0 if the number is not fixed.", FILESYSTEM(inodes) },
    { "filesystem_available_inodes", "Inodes that are free.", FILESYSTEM(inodes_free) },
    { "filesystem_threshold_inodes", "The kubelet evicts when fewer are free.", FILESYSTEM(threshold_inodes) },
};

static const struct family driver_families[] = {
    { "csi_limit_slots", "Volumes that the driver can attach to the node.", DRIVER(limit) },
    { "csi_used_slots", "Attach slots that volumes hold.", DRIVER(used_slots) },
    { "csi_reserved_slots", "Attach slots that are kept from pods.", DRIVER(reserved_slots) },
    { "csi_free_slots", "Attach slots that pods can still take.", DRIVER(free_slots) },
};
// clang-format on

static int64_t figure_of(const void *object, const struct family *family)
{
    int64_t value;
    memcpy(&value, (const char *)object + family->offset, sizeof(value));
    return value;
}

static void write_filesystems(struct pl_prometheus *text, const struct pl_report *report)
{
    for (size_t f = 0; f < PL_COUNT(filesystem_families); f++) {
        const struct family *family = &filesystem_families[f];
        pl_prometheus_family(text, family->name, family->help);
        for (size_t i = 0; i < report->filesystem_count; i++) {
            const struct pl_report_filesystem *fs = &report->filesystems[i];
            struct pl_roles_text roles = pl_roles_format(fs->roles);
            pl_prometheus_integer(text, PL_LABELS("device", fs->device, "roles", roles.text),
                                  figure_of(fs, family));
        }
    }
}

static void write_problem(struct pl_prometheus *text, const struct pl_report_driver *driver,
                          enum pl_volume_problem problem)
{
    int64_t count = 0;
    for (size_t i = 0; i < driver->volume_count; i++)
        count += driver->volumes[i].problem == problem;
    pl_prometheus_integer(
        text, PL_LABELS("driver", driver->name, "problem", pl_volume_problem_name(problem)), count);
}

static void write_drivers(struct pl_prometheus *text, const struct pl_report *report)
{
    const struct pl_report_driver *drivers = report->drivers;

    for (size_t f = 0; f < PL_COUNT(driver_families); f++) {
        pl_prometheus_family(text, driver_families[f].name, driver_families[f].help);
        for (size_t i = 0; i < report->driver_count; i++) {
            int64_t value = figure_of(&drivers[i], &driver_families[f]);
            if (value != PL_UNLIMITED && value != PL_REPORT_UNKNOWN)
                pl_prometheus_integer(text, PL_LABELS("driver", drivers[i].name), value);
        }
    }
    pl_prometheus_family(text, "csi_registered", "1 while the node's CSINode lists the driver.");
    for (size_t i = 0; i < report->driver_count; i++)
        pl_prometheus_integer(text, PL_LABELS("driver", drivers[i].name), drivers[i].registered);

    pl_prometheus_family(text, "csi_problem_volumes", "Volumes whose mount and attachment differ.");
    for (size_t i = 0; i < report->driver_count; i++) {
        write_problem(text, &drivers[i], PL_VOLUME_MOUNTED_WITHOUT_ATTACHMENT);
        write_problem(text, &drivers[i], PL_VOLUME_ATTACHED_WITHOUT_POD);
    }
}

static void write_gaps(struct pl_prometheus *text, const struct pl_gaps *gaps)
{
    pl_prometheus_family(text, "gaps", "Things that the agent cannot measure, stop or learn.");
    for (enum pl_gap_kind kind = 0; kind < PL_GAP_KIND_COUNT; kind++)
        pl_prometheus_integer(text, PL_LABELS("kind", pl_gap_kind_name(kind)),
                              (int64_t)pl_gaps_count(gaps, kind));
}

static void write_enforcement(struct pl_prometheus *text,
                              const struct pl_eviction_counters *counters)
{
    pl_prometheus_family(text, "evictions_total",
                         "Pods evicted, or found over a limit in observe mode.");
    for (enum pl_cause cause = 0; cause < PL_CAUSE_COUNT; cause++)
        for (enum pl_outcome outcome = 0; outcome < PL_OUTCOME_COUNT; outcome++)
            pl_prometheus_integer(
                text, PL_LABELS("cause", pl_cause_name(cause), "outcome", pl_outcome_name(outcome)),
                counters->evictions_total[cause][outcome]);

    pl_prometheus_single(text, "fence_kills_total", "Pods that were stopped at the fence.",
                         counters->fence_kills_total);
    pl_prometheus_single(text, "evictions_spared_total", "Evictions called off on a second look.",
                         counters->spared_total);
    pl_prometheus_single(text, "eviction_errors_total", "Eviction requests that failed.",
                         counters->eviction_errors_total);
    pl_prometheus_single(text, "limit_warnings_total", "Warnings that a pod is near a limit.",
                         counters->warnings_total);
}

static void write_scope_states(struct pl_prometheus *text, const struct pl_view *view)
{
    int64_t counts[PL_SCOPE_WALKED + 1] = { 0 };
    for (size_t p = 0; p < view->pod_count; p++)
        for (size_t i = 0; i < view->pods[p].scope_count; i++)
            counts[view->pods[p].scopes[i].usage.state]++;

    pl_prometheus_family(text, "meter_scopes", "Scopes that are measured, by how.");
    for (enum pl_scope_state state = 0; state <= PL_SCOPE_WALKED; state++)
        pl_prometheus_integer(text, PL_LABELS("state", pl_scope_state_name(state)), counts[state]);
}

static void write_meter(struct pl_prometheus *text, const struct pl_meter_health *meter)
{
    pl_prometheus_family(text, "meter_probes_loaded", "1 if a filesystem's probes are loaded.");
    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++)
        pl_prometheus_integer(
            text,
            PL_LABELS("filesystem", meter->probes[i].name, "reason", meter->probes[i].problem),
            !meter->probes[i].problem);

    pl_prometheus_family(text, "meter_fine_gear", "1 while a filesystem's probes see each block.");
    for (size_t i = 0; i < PL_FILESYSTEM_COUNT; i++)
        pl_prometheus_integer(text, PL_LABELS("filesystem", meter->probes[i].name),
                              meter->probes[i].in_fine_gear);
    pl_prometheus_single(text, "meter_map_entries", "Inodes that the probes follow.",
                         meter->map_entries);
    pl_prometheus_single(text, "meter_map_capacity_entries", "Inodes that the probes can follow.",
                         meter->map_capacity);
    pl_prometheus_single(text, "meter_lost_events_total",
                         "Probe runs and map inserts that were lost.", meter->lost_events_total);
    pl_prometheus_single(text, "meter_drift_bytes_total",
                         "Corrections by audits, in either direction.", meter->drift_bytes_total);
    pl_prometheus_single(text, "meter_audits_total", "Audits of a scope.", meter->audits_total);
    pl_prometheus_family(text, "meter_walk_cpu_seconds_total", "CPU time spent in walks.");
    pl_prometheus_real(text, NULL, (double)meter->walk_cpu_ns_total / PL_SECOND);
}

static void write_api(struct pl_prometheus *text, const struct pl_view *view)
{
    const struct pl_kube_counters *api = &view->api;

    pl_prometheus_single(text, "api_current", "1 while the agent's watches work.",
                         view->api_current);
    pl_prometheus_single(text, "api_requests_total", "Requests to the API server.",
                         api->requests_total);
    pl_prometheus_single(text, "api_relists_total", "Watches that lost their place.",
                         api->relists_total);
    pl_prometheus_family(text, "api_errors_total", "Requests that failed.");
    pl_prometheus_integer(text, PL_LABELS("kind", "transport"), api->transport_errors_total);
    pl_prometheus_integer(text, PL_LABELS("kind", "unauthorized"), api->unauthorized_errors_total);
    pl_prometheus_integer(text, PL_LABELS("kind", "throttled"), api->throttled_errors_total);
    pl_prometheus_integer(text, PL_LABELS("kind", "server"), api->server_errors_total);

    pl_prometheus_single(text, "report_writes_total", "Writes of the node's report.",
                         view->report_writes_total);
    pl_prometheus_single(text, "report_write_errors_total", "Writes of the report that failed.",
                         view->report_write_errors_total);
    pl_prometheus_single(text, "report_written_timestamp_seconds",
                         "When the report was last written; 0 before the first time.",
                         view->report_written_ns / PL_SECOND);
}

static void write_agent(struct pl_prometheus *text, const struct pl_view *view,
                        const int64_t file_requests_total[PL_AUTH_VERDICT_COUNT])
{
    static const char *const verdicts[PL_AUTH_VERDICT_COUNT] = {
        [PL_AUTH_ALLOWED] = "allowed",     [PL_AUTH_UNAUTHENTICATED] = "unauthenticated",
        [PL_AUTH_FORBIDDEN] = "forbidden", [PL_AUTH_THROTTLED] = "throttled",
        [PL_AUTH_FAILED] = "failed",
    };
    pl_prometheus_family(text, "agent_info", "The agent's release and the node's mode.");
    pl_prometheus_integer(text, PL_LABELS("version", PL_VERSION, "mode", view->mode), 1);
    pl_prometheus_single(text, "agent_ready", "1 while /readyz succeeds.", !view->not_ready);

    pl_prometheus_family(text, "file_requests_total", "Requests for a pod's file names.");
    for (size_t i = 0; i < PL_AUTH_VERDICT_COUNT; i++)
        pl_prometheus_integer(text, PL_LABELS("verdict", verdicts[i]), file_requests_total[i]);
}

int pl_metrics_render(const struct pl_view *view,
                      const int64_t file_requests_total[PL_AUTH_VERDICT_COUNT], char **ret)
{
    static const struct pl_report no_report;
    struct pl_prometheus text = { .prefix = "plimsoll_",
                                  .labels = PL_LABELS("node", view->node_name) };
    if (pl_prometheus_begin(&text) < 0)
        return -ENOMEM;

    write_agent(&text, view, file_requests_total);
    pl_metrics_write_pods(&text, view);
    write_filesystems(&text, view->report ?: &no_report);
    pl_metrics_write_disks(&text, view);
    write_drivers(&text, view->report ?: &no_report);
    write_gaps(&text, &(view->report ?: &no_report)->gaps);
    write_enforcement(&text, &view->counters);
    write_scope_states(&text, view);
    write_meter(&text, &view->meter);
    write_api(&text, view);
    return pl_prometheus_finish(&text, ret);
}
