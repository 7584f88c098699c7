/* Finds the directories and files of a pod's account. */
#include "agent/account.h"

#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"

struct search {
    struct pl_account *account;
    const struct pl_layout *layout;
    int error; /* the first */
};

struct place {
    enum pl_part_kind kind;
    const char *name;
    const char *location;
    const struct pl_container *container; /* for a part of one run of it */
};

void pl_holding_done(struct pl_holding *holding)
{
    if (holding->scope)
        pl_scope_free(holding->scope);
    free(holding->label);
    free(holding->location);
    free(holding->path);
    free(holding->container_id);
    *holding = (struct pl_holding){ 0 };
}

static bool is_held(const struct pl_account *account, const char *location)
{
    for (size_t i = 0; i < account->holding_count; i++)
        if (pl_text_equal(account->holdings[i].location, location))
            return true;
    return false;
}

static int describe(struct pl_holding *holding, const struct pl_layout *layout,
                    const struct place *place)
{
    struct stat status;
    int r = pl_host_path(&layout->host, place->location, &holding->path);
    if (r < 0)
        return r;
    if (stat(holding->path, &status) < 0)
        return -errno;
    /* The kubelet makes the directory a moment before it mounts the tmpfs. */
    if (place->kind == PL_PART_MEMORY_DIR && status.st_dev == layout->kubelet_device)
        return -ENOENT;

    holding->label = pl_text_format("%s%s%s", pl_part_kind_name(place->kind),
                                    *place->name ? "/" : "", place->name);
    if (!holding->label)
        return -ENOMEM;
    holding->device = status.st_dev;
    holding->inode = status.st_ino;
    holding->part = (struct pl_part){
        .kind = place->kind,
        .name = holding->label + strlen(holding->label) - strlen(place->name),
        .on_image_disk = place->kind == PL_PART_LAYER && status.st_dev != layout->kubelet_device,
    };
    return pl_text_assign(&holding->location, place->location)
               ?: pl_text_assign(&holding->container_id,
                                 place->container ? place->container->id : NULL);
}

static int open_scope(struct pl_holding *holding, const struct search *search,
                      const struct place *place)
{
    PL_AUTO(pl_freep) char *workdir = NULL;
    struct pl_scope_spec spec = {
        .label = holding->label,
        .path = holding->path,
        .flat = place->kind == PL_PART_LOGS,
        .fenced = place->kind != PL_PART_LOGS && place->kind != PL_PART_CONFIG_MAP,
        .sealed = place->kind != PL_PART_LOGS,
    };

    if (place->container && place->kind == PL_PART_LAYER) {
        int r = pl_host_path(&search->layout->host, place->container->workdir, &workdir);
        if (r < 0)
            return r;
        spec.workdir = workdir;
        spec.overlay_device = place->container->rootfs_device;
    }
    return pl_scope_new(search->account->tenant, &spec, &holding->scope);
}

static int hold(const struct search *search, const struct place *place)
{
    struct pl_account *account = search->account;
    if (!place->location)
        return -ENOMEM;
    if (is_held(account, place->location))
        return 0;

    PL_AUTO(pl_holding_done) struct pl_holding holding = { 0 };
    int r = describe(&holding, search->layout, place) ?: open_scope(&holding, search, place);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    struct pl_holding *slot = PL_APPEND(account->holdings, account->holding_count);
    if (!slot)
        return -ENOMEM;
    *slot = holding;
    holding = (struct pl_holding){ 0 };
    account->gauges_stale = true;
    return 0;
}

static void look(struct search *search, struct place place)
{
    int r = hold(search, &place);
    search->error = search->error ?: r;
}

/* Frees `location`, which is NULL if there was no memory to spell it. */
static void look_at(struct search *search, enum pl_part_kind kind, const char *name, char *location)
{
    look(search, (struct place){ .kind = kind, .name = name, .location = location });
    free(location);
}

static void look_for_volumes(struct search *search, const struct pl_pod *pod)
{
    static const enum pl_part_kind kinds[] = {
        [PL_POD_VOLUME_DISK] = PL_PART_EMPTY_DIR,
        [PL_POD_VOLUME_MEMORY] = PL_PART_MEMORY_DIR,
        [PL_POD_VOLUME_CONFIG_MAP] = PL_PART_CONFIG_MAP,
    };
    for (size_t i = 0; i < pod->volume_count; i++)
        look_at(search, kinds[pod->volumes[i].kind], pod->volumes[i].name,
                pl_layout_volume(search->layout, pod, &pod->volumes[i]));
}

static void look_for_run(struct search *search, const struct pl_container *container)
{
    const char *name = container->name;

    if (container->upperdir && container->workdir)
        look(search, (struct place){ PL_PART_LAYER, name, container->upperdir, container });
    if (container->termination_log)
        look(search, (struct place){ PL_PART_TERMINATION_LOG, name, container->termination_log,
                                     container });
    for (size_t i = 0; i < container->image_volume_count; i++)
        look(search,
             (struct place){ PL_PART_IMAGE_VOLUME, name, container->image_volumes[i], container });
}

static void look_for_logs(struct search *search, const struct pl_pod *pod, const char *container)
{
    look_at(search, PL_PART_LOGS, container, pl_layout_logs(search->layout, pod, container));
}

/* A container's logs span its runs; its other parts belong to one run. */
static bool has_exited(const struct pl_holding *holding, const struct pl_containers *running)
{
    for (size_t i = 0; i < running->count; i++)
        if (holding->container_id ? pl_text_equal(running->items[i]->id, holding->container_id)
                                  : pl_text_equal(running->items[i]->name, holding->part.name))
            return false;
    return pl_part_is_of_container(&holding->part);
}

int pl_account_locate(struct pl_account *account, const struct pl_layout *layout,
                      const struct pl_pod *pod, const struct pl_containers *running)
{
    struct search search = { .account = account, .layout = layout };

    for (size_t i = 0; i < running->count; i++) {
        if (!running->items[i]->name)
            continue;
        look_for_run(&search, running->items[i]);
        look_for_logs(&search, pod, running->items[i]->name);
    }
    look_for_volumes(&search, pod);
    look_at(&search, PL_PART_HOSTS, "", pl_layout_hosts_file(layout, pod));
    look_for_logs(&search, pod, "");
    for (size_t i = 0; i < pod->container_count; i++)
        look_for_logs(&search, pod, pod->containers[i].name);

    for (size_t i = 0; i < account->holding_count; i++) {
        bool exited = has_exited(&account->holdings[i], running);
        account->gauges_stale |= exited != account->holdings[i].part.exited;
        account->holdings[i].part.exited = exited;
    }
    return search.error;
}

static bool is_gone(const struct pl_holding *holding)
{
    struct stat status;
    if (stat(holding->path, &status) < 0)
        return errno == ENOENT;
    return status.st_dev != holding->device || status.st_ino != holding->inode;
}

void pl_account_sweep(struct pl_account *account)
{
    size_t kept = 0;

    for (size_t i = 0; i < account->holding_count; i++) {
        if (is_gone(&account->holdings[i]))
            pl_holding_done(&account->holdings[i]);
        else
            account->holdings[kept++] = account->holdings[i];
    }
    account->gauges_stale |= kept != account->holding_count;
    account->holding_count = kept;
}
