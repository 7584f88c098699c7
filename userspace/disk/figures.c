#include "disk/figures.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* Every node has logs and databases that grow by less. */
#define NOTABLE_BYTES PL_MIB
#define NOTABLE_BYTES_PER_SECOND (32 * PL_KIB)
#define CENSUS_PATIENCE_NS (3 * PL_SECOND)
#define FILES_PER_GROWER 5
#define DELETED_FILES_LISTED 10

/* ---- Growers ---- */

struct ranked {
    const struct pl_grower *grower;
    struct pl_view_grower view;
};

struct ranking {
    struct ranked items[PL_GROWERS_LISTED];
    size_t count;
};

/* A pod that the API server has not shown goes by its process. */
static struct pl_view_grower view_of(const struct pl_monitored_disk *disk,
                                     const struct pl_grower *grower)
{
    struct pl_view_grower view = {
        .device = disk->name,
        .roles = disk->roles,
        .kind = grower->pod                          ? "pod"
                : grower->key.kind == PL_GROWER_UNIT ? "unit"
                                                     : "process",
        .namespace = grower->pod ? grower->namespace : NULL,
        .name =
            grower->key.kind == PL_GROWER_POD ? grower->pod ?: grower->key.name : grower->key.name,
        .process = grower->process,
        .outside_growth_bytes_per_second = pl_trend_rate(&grower->outside.trend),
        .outside_bytes = pl_growth_lately(&grower->outside),
    };
    view.growth_bytes_per_second =
        view.outside_growth_bytes_per_second + pl_trend_rate(&grower->own.trend);
    view.grown_bytes = view.outside_bytes + pl_growth_lately(&grower->own);
    return view;
}

static int64_t notable_pace(const struct pl_view_grower *grower)
{
    int64_t pace = grower->growth_bytes_per_second;
    return pace >= NOTABLE_BYTES_PER_SECOND ? pace : 0;
}

static bool goes_before(const struct pl_view_grower *a, const struct pl_view_grower *b,
                        enum pl_grower_order order)
{
    if (order == PL_BY_PACE && notable_pace(a) != notable_pace(b))
        return notable_pace(a) > notable_pace(b);
    return a->grown_bytes > b->grown_bytes;
}

static struct ranking rank(const struct pl_disk_monitor *monitor, size_t index,
                           enum pl_grower_order order)
{
    const struct pl_monitored_disk *disk = &monitor->disks[index];
    struct ranking ranking = { 0 };

    for (const struct pl_grower *each = monitor->ledger.growers; each; each = each->hh.next) {
        struct pl_view_grower view = view_of(disk, each);
        if (each->key.device != disk->device ||
            (view.grown_bytes < NOTABLE_BYTES && !notable_pace(&view)))
            continue;
        size_t place = ranking.count;
        for (; place > 0 && goes_before(&view, &ranking.items[place - 1].view, order); place--)
            if (place < PL_GROWERS_LISTED)
                ranking.items[place] = ranking.items[place - 1];
        if (place < PL_GROWERS_LISTED)
            ranking.items[place] = (struct ranked){ each, view };
        ranking.count += ranking.count < PL_GROWERS_LISTED;
    }
    return ranking;
}

int pl_disk_growers_json(const struct pl_disk_monitor *monitor, size_t disk,
                         enum pl_grower_order order, size_t most, pl_json **ret)
{
    struct ranking ranking = rank(monitor, disk, order);
    struct pl_json_builder json = { 0 };

    pl_json_open_array(&json, NULL);
    for (size_t i = 0; i < ranking.count && i < most; i++) {
        pl_json_open_object(&json, NULL);
        pl_grower_add_json(&json, &ranking.items[i].view);
        pl_json_close(&json);
    }
    return pl_json_finish(&json, ret);
}

static const struct pl_grower *grower_of(const struct pl_disk_monitor *monitor, size_t disk,
                                         const struct pl_pod *pod)
{
    return pl_ledger_find(&monitor->ledger, monitor->disks[disk].device, PL_GROWER_POD,
                          pod->node_uid);
}

struct pl_outside_growth pl_disk_outside_growth(const struct pl_disk_monitor *monitor, size_t disk,
                                                const struct pl_pod *pod)
{
    const struct pl_grower *grower = grower_of(monitor, disk, pod);
    if (!grower)
        return (struct pl_outside_growth){ 0 };
    return (struct pl_outside_growth){
        .bytes = pl_growth_lately(&grower->alone),
        .per_second = pl_ledger_sure_pace(&monitor->ledger, grower,
                                          pl_trend_rate(&monitor->disks[disk].bytes)),
        .latest_per_second = pl_trend_latest_rate(&grower->alone.trend),
    };
}

int64_t pl_disk_outside_bytes(const struct pl_disk_monitor *monitor, const struct pl_pod *pod)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < monitor->disk_count; i++) {
        const struct pl_grower *grower = grower_of(monitor, i, pod);
        bytes += grower ? pl_growth_lately(&grower->alone) : 0;
    }
    return bytes;
}

int64_t pl_disk_fastest_outside(const struct pl_disk_monitor *monitor, size_t disk)
{
    int64_t pace = 0;
    for (const struct pl_grower *each = monitor->ledger.growers; each; each = each->hh.next)
        if (each->key.device == monitor->disks[disk].device)
            pace = pl_max(pace, pl_trend_rate(&each->outside.trend));
    return pace;
}

/* ---- Deleted files ---- */

static bool was_in_scope(const struct pl_deleted_file *file, const struct pl_pod_scope *scope)
{
    for (size_t i = 0; i < file->ancestor_count; i++)
        if (file->ancestors[i].inode == scope->inode && file->ancestors[i].device == scope->device)
            return true;
    return false;
}

/* Those of pods' own scopes are the meter's to count, and their names are the pods'. */
static bool is_the_nodes(const struct pl_disk_monitor *monitor, const struct pl_deleted_size *size)
{
    for (const struct pl_tracked_pod *pod = monitor->tracker->pods; pod; pod = pod->hh.next)
        for (size_t i = 0; pod->usage && i < pod->usage->scope_count; i++)
            if (was_in_scope(size->file, &pod->usage->scopes[i]))
                return false;
    return true;
}

static bool lies_on(const struct pl_disk_monitor *monitor, size_t disk,
                    const struct pl_deleted_size *size)
{
    return size->bytes >= NOTABLE_BYTES && size->file->id.device == monitor->disks[disk].device &&
           is_the_nodes(monitor, size);
}

/* ---- The report ---- */

static const struct pl_finished_pod *leftovers_of(const struct pl_disk_monitor *monitor,
                                                  const struct pl_tracked_pod *pod)
{
    return pod->usage
               ? NULL
               : pl_table_get(&pl_census_answer(monitor->census)->finished, pod->object->node_uid);
}

static int add_finished_to_sample(const struct pl_tracked_pod *tracked,
                                  const struct pl_finished_pod *finished, struct pl_sample *sample)
{
    struct pl_sample_pod *pod = PL_APPEND(sample->pods, sample->pod_count);
    if (!pod)
        return -ENOMEM;
    *pod = (struct pl_sample_pod){
        .uid = tracked->uid,
        .namespace = tracked->object->namespace,
        .name = tracked->object->name,
        .ended = true,
        .limit_bytes = pl_limits_value(&tracked->limits, PL_CAUSE_POD, NULL),
    };
    for (size_t i = 0; i < finished->leftover_count; i++) {
        const struct pl_leftover *leftover = &finished->leftovers[i];
        *(leftover->info.kind == PL_SCOPE_LOGS ? &pod->log_bytes : &pod->layer_bytes) +=
            leftover->bytes;
    }
    return 0;
}

int pl_disk_add_to_sample(const struct pl_disk_monitor *monitor, struct pl_sample *sample)
{
    const struct pl_census_answer *census = pl_census_answer(monitor->census);

    /* Or each new agent would first report an old node as full. */
    if (!census->is_taken && !*monitor->tracker->view->blind.text &&
        pl_realtime_ns() - monitor->started_ns < CENSUS_PATIENCE_NS)
        return -EAGAIN;
    sample->knows_images = census->knows_images;
    sample->image_bytes = census->images.kept_bytes;
    sample->unused_image_bytes = census->images.unused_bytes;
    sample->unused_image_inodes = census->images.unused_inodes;
    for (size_t i = 0; i < monitor->disk_count; i++) {
        sample->deleted_open[i].of_pods_bytes = monitor->disks[i].pods_unlinked_bytes;
        for (size_t k = 0; k < census->deleted_count; k++)
            if (lies_on(monitor, i, &census->deleted[k]))
                sample->deleted_open[i].of_others_bytes += census->deleted[k].bytes;
    }
    for (const struct pl_tracked_pod *pod = monitor->tracker->pods; pod; pod = pod->hh.next) {
        const struct pl_finished_pod *finished = leftovers_of(monitor, pod);
        if (finished && add_finished_to_sample(pod, finished, sample) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* ---- The view ---- */

static int add_finished_to_view(const struct pl_tracked_pod *tracked,
                                const struct pl_finished_pod *finished, struct pl_view *view)
{
    struct pl_view_pod pod = { .pod = tracked->object,
                               .mode = pl_mode_name(PL_MODE_EXEMPT),
                               .mode_reason = "it has finished",
                               .state = "finished",
                               .limit_bytes = PL_UNLIMITED };
    PL_AUTO(pl_freep)
    struct pl_view_scope *scopes = calloc(finished->leftover_count + 1, sizeof(*scopes));
    if (!scopes)
        return -ENOMEM;

    for (; pod.scope_count < finished->leftover_count; pod.scope_count++) {
        const struct pl_leftover *leftover = &finished->leftovers[pod.scope_count];
        scopes[pod.scope_count] = (struct pl_view_scope){
            .info = leftover->info,
            .usage = { .bytes = leftover->bytes,
                       .peak_bytes = leftover->bytes,
                       .inodes = leftover->inodes,
                       .state = PL_SCOPE_WALKED },
        };
        pod.held_bytes += leftover->bytes;
        pod.inodes += leftover->inodes;
    }
    if (pod.held_bytes < NOTABLE_BYTES)
        return 0;
    struct pl_view_pod *slot = PL_APPEND(view->finished_pods, view->finished_pod_count);
    if (!slot)
        return -ENOMEM;
    *slot = pod;
    slot->scopes = PL_MOVE(scopes);
    return 0;
}

static void add_outside(const struct pl_disk_monitor *monitor, struct pl_view_pod *pod)
{
    for (size_t i = 0; i < monitor->disk_count; i++) {
        const struct pl_grower *grower = grower_of(monitor, i, pod->pod);
        pod->outside_bytes += grower ? pl_growth_lately(&grower->outside) : 0;
        pod->outside_growth_bytes_per_second += grower ? pl_trend_rate(&grower->outside.trend) : 0;
    }
}

int pl_disk_add_to_view(const struct pl_disk_monitor *monitor, struct pl_view *view)
{
    for (size_t i = 0; i < view->pod_count; i++)
        add_outside(monitor, &view->pods[i]);
    for (const struct pl_tracked_pod *pod = monitor->tracker->pods; pod; pod = pod->hh.next) {
        const struct pl_finished_pod *finished = leftovers_of(monitor, pod);
        if (finished && add_finished_to_view(pod, finished, view) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < monitor->disk_count; i++) {
        struct ranking ranking = rank(monitor, i, PL_BY_PACE);
        for (size_t k = 0; k < ranking.count; k++) {
            struct pl_view_grower *grower = PL_APPEND(view->growers, view->grower_count);
            if (!grower)
                return -ENOMEM;
            *grower = ranking.items[k].view;
        }
    }
    view->images_problem = *monitor->images_problem.text ? monitor->images_problem.text : NULL;
    view->grower_events_lost_total = monitor->writes ? pl_writes_lost(monitor->writes) : 0;
    view->growers_problem = monitor->writes ? NULL : "the probes are not loaded";
    for (size_t i = 0; i < monitor->disk_count; i++)
        if (monitor->disks[i].site_error)
            view->growers_problem = "a disk is neither ext4 nor XFS, or the node does not show it";
    if (monitor->reading_error)
        view->growers_problem = "the agent could not open a file by its handle";
    return 0;
}

/* ---- File names ---- */

static void add_grower_files(const struct pl_disk_monitor *monitor, const struct ranked *ranked,
                             struct pl_json_builder *json)
{
    const struct pl_followed_file *files[FILES_PER_GROWER];
    size_t count = pl_ledger_files(&monitor->ledger, ranked->grower, files, FILES_PER_GROWER);
    PL_AUTO(pl_freep) char *directory = pl_ledger_directory(&monitor->ledger, ranked->grower);

    pl_json_open_object(json, NULL);
    pl_grower_add_json(json, &ranked->view);
    pl_json_add_string(json, "directory", directory);
    pl_json_open_array(json, "files");
    for (size_t i = 0; i < count; i++) {
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "path", files[i]->path);
        pl_json_add_integer(json, "bytes", files[i]->bytes);
        pl_json_add_bool(json, "unlinked", files[i]->unlinked);
        pl_json_close(json);
    }
    pl_json_close(json);
    pl_json_close(json);
}

static void add_deleted_files(const struct pl_disk_monitor *monitor, size_t disk,
                              struct pl_json_builder *json)
{
    const struct pl_census_answer *census = pl_census_answer(monitor->census);

    for (size_t i = 0, listed = 0; i < census->deleted_count && listed < DELETED_FILES_LISTED;
         i++) {
        const struct pl_deleted_size *size = &census->deleted[i];
        if (!lies_on(monitor, disk, size))
            continue;
        listed++;
        pl_json_open_object(json, NULL);
        pl_json_add_string(json, "device", monitor->disks[disk].name);
        pl_json_add_string(json, "path", size->file->path);
        pl_json_add_integer(json, "bytes", size->bytes);
        pl_json_open_object(json, "holder");
        pl_json_add_integer(json, "pid", size->file->holder.pid);
        pl_json_add_string(json, "name", size->file->holder.name);
        pl_json_close(json);
        pl_json_close(json);
    }
}

void pl_disk_add_files(const struct pl_disk_monitor *monitor, struct pl_json_builder *json)
{
    pl_json_open_object(json, NULL);
    pl_json_open_array(json, "growers");
    for (size_t i = 0; i < monitor->disk_count; i++) {
        struct ranking ranking = rank(monitor, i, PL_BY_PACE);
        for (size_t k = 0; k < ranking.count; k++)
            add_grower_files(monitor, &ranking.items[k], json);
    }
    pl_json_close(json);
    pl_json_open_array(json, "deletedFiles");
    for (size_t i = 0; i < monitor->disk_count; i++)
        add_deleted_files(monitor, i, json);
}
