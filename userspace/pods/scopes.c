/* Finds the directories and files of a pod's usage. */
#include "pods/usage.h"

#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"

struct search {
    struct pl_pod_usage *usage;
    const struct pl_layout *layout;
    int error; /* the first */
};

struct place {
    enum pl_scope_kind kind;
    const char *name;
    const char *location;
    const struct pl_container *container; /* for a scope of one run of it */
};

void pl_pod_scope_done(struct pl_pod_scope *scope)
{
    if (scope->counter)
        pl_scope_free(scope->counter);
    free(scope->label);
    free(scope->location);
    free(scope->path);
    free(scope->container_id);
    *scope = (struct pl_pod_scope){ 0 };
}

static bool is_held(const struct pl_pod_usage *usage, const char *location)
{
    for (size_t i = 0; i < usage->scope_count; i++)
        if (pl_text_equal(usage->scopes[i].location, location))
            return true;
    return false;
}

static int describe(struct pl_pod_scope *scope, const struct pl_layout *layout,
                    const struct place *place)
{
    struct stat status;
    int r = pl_host_path(&layout->host, place->location, &scope->path);
    if (r < 0)
        return r;
    if (stat(scope->path, &status) < 0)
        return -errno;
    /* The kubelet makes the directory a moment before it mounts the tmpfs. */
    if (place->kind == PL_SCOPE_MEMORY_DIR && status.st_dev == layout->kubelet_device)
        return -ENOENT;

    scope->label = pl_text_format("%s%s%s", pl_scope_kind_name(place->kind),
                                  *place->name ? "/" : "", place->name);
    if (!scope->label)
        return -ENOMEM;
    scope->device = status.st_dev;
    scope->inode = status.st_ino;
    scope->info = (struct pl_scope_info){
        .kind = place->kind,
        .name = scope->label + strlen(scope->label) - strlen(place->name),
        .on_image_disk = place->kind == PL_SCOPE_LAYER && status.st_dev != layout->kubelet_device,
    };
    return pl_text_assign(&scope->location, place->location)
               ?: pl_text_assign(&scope->container_id,
                                 place->container ? place->container->id : NULL);
}

static int open_scope(struct pl_pod_scope *scope, const struct search *search,
                      const struct place *place)
{
    PL_AUTO(pl_freep) char *workdir = NULL;
    struct pl_scope_spec spec = {
        .label = scope->label,
        .path = scope->path,
        .flat = place->kind == PL_SCOPE_LOGS || place->kind == PL_SCOPE_SANDBOX_FILES,
        .fenced = place->kind != PL_SCOPE_LOGS && place->kind != PL_SCOPE_CONFIG_MAP,
        .sealed = place->kind != PL_SCOPE_LOGS,
    };

    if (place->container && place->kind == PL_SCOPE_LAYER) {
        int r = pl_host_path(&search->layout->host, place->container->workdir, &workdir);
        if (r < 0)
            return r;
        spec.workdir = workdir;
        spec.overlay_device = place->container->rootfs_device;
    }
    return pl_scope_new(search->usage->tenant, &spec, &scope->counter);
}

static int hold(const struct search *search, const struct place *place)
{
    struct pl_pod_usage *usage = search->usage;
    if (!place->location)
        return -ENOMEM;
    if (is_held(usage, place->location))
        return 0;

    PL_AUTO(pl_pod_scope_done) struct pl_pod_scope scope = { 0 };
    int r = describe(&scope, search->layout, place) ?: open_scope(&scope, search, place);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    struct pl_pod_scope *slot = PL_APPEND(usage->scopes, usage->scope_count);
    if (!slot)
        return -ENOMEM;
    *slot = scope;
    scope = (struct pl_pod_scope){ 0 };
    usage->groups_stale = true;
    return 0;
}

static void look(struct search *search, struct place place)
{
    int r = hold(search, &place);
    search->error = search->error ?: r;
}

/* Frees `location`, which is NULL if there was no memory to spell it. */
static void look_at(struct search *search, enum pl_scope_kind kind, const char *name,
                    char *location)
{
    look(search, (struct place){ .kind = kind, .name = name, .location = location });
    free(location);
}

static void look_for_volumes(struct search *search, const struct pl_pod *pod)
{
    static const enum pl_scope_kind kinds[] = {
        [PL_POD_VOLUME_DISK] = PL_SCOPE_EMPTY_DIR,
        [PL_POD_VOLUME_MEMORY] = PL_SCOPE_MEMORY_DIR,
        [PL_POD_VOLUME_CONFIG_MAP] = PL_SCOPE_CONFIG_MAP,
    };
    for (size_t i = 0; i < pod->volume_count; i++)
        look_at(search, kinds[pod->volumes[i].kind], pod->volumes[i].name,
                pl_layout_volume(search->layout, pod, &pod->volumes[i]));
}

static void look_for_run(struct search *search, const struct pl_container *container)
{
    const char *name = container->name;

    if (container->upperdir && container->workdir)
        look(search, (struct place){ PL_SCOPE_LAYER, name, container->upperdir, container });
    if (container->termination_log)
        look(search, (struct place){ PL_SCOPE_TERMINATION_LOG, name, container->termination_log,
                                     container });
    if (container->sandbox_files)
        look(search, (struct place){ PL_SCOPE_SANDBOX_FILES, "", container->sandbox_files, NULL });
    for (size_t i = 0; i < container->image_volume_count; i++)
        look(search,
             (struct place){ PL_SCOPE_IMAGE_VOLUME, name, container->image_volumes[i], container });
}

static void look_for_logs(struct search *search, const struct pl_pod *pod, const char *container)
{
    look_at(search, PL_SCOPE_LOGS, container, pl_layout_logs(search->layout, pod, container));
}

static bool is_of_an_earlier_sandbox(const struct pl_pod_scope *scope,
                                     const struct pl_containers *running)
{
    for (size_t i = 0; scope->info.kind == PL_SCOPE_SANDBOX_FILES && i < running->count; i++)
        if (running->items[i]->sandbox_files)
            return !pl_text_equal(running->items[i]->sandbox_files, scope->location);
    return false;
}

/* A container's logs span its runs; its other scopes belong to one run. */
static bool has_exited(const struct pl_pod_scope *scope, const struct pl_containers *running)
{
    if (!pl_scope_is_of_container(&scope->info))
        return is_of_an_earlier_sandbox(scope, running);
    for (size_t i = 0; i < running->count; i++)
        if (scope->container_id ? pl_text_equal(running->items[i]->id, scope->container_id)
                                : pl_text_equal(running->items[i]->name, scope->info.name))
            return false;
    return true;
}

int pl_pod_usage_locate(struct pl_pod_usage *usage, const struct pl_layout *layout,
                        const struct pl_pod *pod, const struct pl_containers *running)
{
    struct search search = { .usage = usage, .layout = layout };

    for (size_t i = 0; i < running->count; i++) {
        if (!running->items[i]->name)
            continue;
        look_for_run(&search, running->items[i]);
        look_for_logs(&search, pod, running->items[i]->name);
    }
    look_for_volumes(&search, pod);
    look_at(&search, PL_SCOPE_HOSTS, "", pl_layout_hosts_file(layout, pod));
    look_for_logs(&search, pod, "");
    for (size_t i = 0; i < pod->container_count; i++)
        look_for_logs(&search, pod, pod->containers[i].name);

    for (size_t i = 0; i < usage->scope_count; i++) {
        bool exited = has_exited(&usage->scopes[i], running);
        usage->groups_stale |= exited != usage->scopes[i].info.exited;
        usage->scopes[i].info.exited = exited;
    }
    return search.error;
}

static bool is_gone(const struct pl_pod_scope *scope)
{
    struct stat status;
    if (stat(scope->path, &status) < 0)
        return errno == ENOENT;
    return status.st_dev != scope->device || status.st_ino != scope->inode;
}

void pl_pod_usage_sweep(struct pl_pod_usage *usage)
{
    size_t kept = 0;

    for (size_t i = 0; i < usage->scope_count; i++) {
        if (is_gone(&usage->scopes[i]))
            pl_pod_scope_done(&usage->scopes[i]);
        else
            usage->scopes[kept++] = usage->scopes[i];
    }
    usage->groups_stale |= kept != usage->scope_count;
    usage->scope_count = kept;
}
