#include "kernel/site.h"

#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "cli/own_cgroup.h"
#include "kernel/confinement.h"
#include "kernel/files.h"
#include "meter/state.h"

static void make_image(void)
{
    assert_ok(mkdir("work", 0755) | mkdir("view", 0755) | mkdir("image", 0755) |
              mkdir("image/lower", 0755));
    for (int i = 0; i < 8; i++) {
        char name[32];
        snprintf(name, sizeof(name), "image/lower/f%d", i);
        make_file(name, 100000);
    }
    make_file("image/lower/empty", 0);
}

static void mount_overlay(struct site *site)
{
    assert_ok(mount("overlay", "view", "overlay", 0, "lowerdir=image,upperdir=scope,workdir=work"));

    struct stat status;
    assert_ok(stat("view", &status));
    snprintf(site->workdir, sizeof(site->workdir), "%s/work", site->base);
    site->spec.workdir = site->workdir;
    site->spec.overlay_device = status.st_dev;
}

static bool with_hooks;

void use_hooks(void)
{
    with_hooks = true;
}

static struct pl_meter_options usual_options(const struct site *site)
{
    struct pl_meter_options options = pl_meter_defaults();
    options.audit_period_ns = 0;
    options.with_hooks = with_hooks;
    options.only_for_path = site->base;
    return options;
}

static struct pl_meter *spare_for_ext4, *spare_for_xfs;

/* Under emulation the verifier takes seconds, so tests with the usual options pass one meter on.
 * Returns where it waits between them, or NULL. */
static struct pl_meter **spare_meter(const struct site *site)
{
    const struct pl_meter_options *options = &site->options, usual = usual_options(site);

    if (SCALED(true, false) || site->layout.disk == BTRFS || site->layout.disk == TMPFS ||
        !options->only_for_path || options->walk_only || options->preallocate ||
        options->with_trimmer || options->max_scopes != usual.max_scopes ||
        options->max_inodes != usual.max_inodes ||
        options->max_tenant_inodes != usual.max_tenant_inodes)
        return NULL;
    return site_is_xfs(site) ? &spare_for_xfs : &spare_for_ext4;
}

void free_spare_meters(void)
{
    pl_meter_free(PL_MOVE(spare_for_ext4));
    pl_meter_free(PL_MOVE(spare_for_xfs));
}

int site_setup(void **state)
{
    struct site *site = calloc(1, sizeof(*site));
    site->layout = *(struct layout *)*state;
    *state = site;

    make_directory_on(site->layout.disk, site->base, sizeof(site->base));
    assert_ok(chmod(site->base, 0755) | chdir(site->base) | mkdir("scope", 0755));
    snprintf(site->root, sizeof(site->root), "%s/scope", site->base);
    snprintf(site->view, sizeof(site->view), "%s/%s", site->base,
             site->layout.overlay ? "view" : "scope");
    site->spec = (struct pl_scope_spec){ "scope", site->root, .fenced = true, .sealed = true };
    if (site->layout.overlay) {
        make_image();
        mount_overlay(site);
    }

    site->options = usual_options(site);
    return chdir(site->view);
}

int site_teardown(void **state)
{
    struct site *site = *state;
    site_unload(site);
    release_held_files();
    if (site->cgroup) {
        shell("echo 1 >%s/cgroup.kill", site->cgroup);
        while (wait(NULL) > 0)
            ;
        assert_ok(pl_cgroup_remove(site->cgroup));
    }
    assert_ok(chdir("/"));
    if (site->layout.overlay)
        assert_ok(umount2(site->view, MNT_DETACH));
    assert_ok(shell("rm -rf %s", site->base));
    free(site->cgroup);
    free(site);
    return 0;
}

long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

bool site_is_xfs(const struct site *site)
{
    return site->layout.disk >= XFS && site->layout.disk <= XFS_PROJECTS;
}

void site_load(struct site *site)
{
    struct pl_meter **spare = spare_meter(site);
    confine(0);
    if (spare && *spare)
        site->meter = PL_MOVE(*spare);
    else
        assert_ok(pl_meter_new(&site->options, &site->meter));
    confine(UINT64_C(1) << CAP_SYS_ADMIN);
    assert_ok(pl_tenant_new(site->meter, &site->tenant));
    unconfine();
    if (site->options.with_hooks && pl_meter_why_no_refusal(site->meter))
        fail_msg("%s", pl_meter_why_no_refusal(site->meter));
    if (site->meter->probes.maps_owner)
        site->earlier_skips = site->meter->probes.globals->node.skipped_runs;
}

void site_unload(struct site *site)
{
    struct pl_meter **spare = spare_meter(site);
    site_resume_meter(site);
    if (spare && site->meter) {
        site->meter->options.fine_within_bytes = 0;
        pl_tenant_free(site->tenant);
        *spare = PL_MOVE(site->meter);
    }
    pl_meter_free(PL_MOVE(site->meter));
}

void site_start_over(struct site *site)
{
    pl_tenant_free(site->tenant);
    site->group = NULL;
    assert_ok(pl_tenant_new(site->meter, &site->tenant));

    assert_ok(chdir(site->base) | (site->layout.overlay ? umount2("view", MNT_DETACH) : 0));
    assert_ok(shell("rm -rf scope work && mkdir scope work"));
    if (site->layout.overlay)
        mount_overlay(site);
    assert_ok(chdir(site->view));
}

void site_track(struct site *site)
{
    if (!site->meter)
        site_load(site);
    confine(UINT64_C(1) << CAP_SYS_ADMIN);
    assert_ok(pl_scope_new(site->tenant, &site->spec, &site->scope));
    unconfine();
}

void site_pump(struct site *site)
{
    poll(
        &(struct pollfd){ site->meter && !site->is_paused ? pl_meter_fd(site->meter) : -1, POLLIN },
        1, 10);
    if (site->meter && !site->is_paused)
        pl_meter_dispatch(site->meter);
}

void site_await(struct site *site, enum pl_scope_state state)
{
    const char *why_walked = pl_scope_read(site->scope).why_walked;
    if (why_walked && state != PL_SCOPE_WALKED)
        fail_msg("the scope is walked: %s", why_walked);
    AWAIT(site, pl_scope_read(site->scope).state == state);
}

void site_count(struct site *site)
{
    site_track(site);
    site_await(site, PL_SCOPE_EXACT);
}

static void set_true(void *flag)
{
    *(bool *)flag = true;
}

void site_refresh(struct site *site)
{
    bool done = false;
    assert_ok(pl_tenant_refresh(site->tenant, set_true, &done));
    AWAIT(site, done);
}

unsigned site_rescans(const struct site *site)
{
    return pl_scope_slot(site->scope)->rescans_asked;
}

int site_inode_map(const struct site *site)
{
    const struct pl_probes *probes = &site->meter->probes;
    return probes->maps_owner ? pl_probes_map_fd(probes, "inodes") : -1;
}

void site_fence(struct site *site, int64_t bytes, int64_t inodes)
{
    if (!site->cgroup)
        assert_ok(pl_cgroup_make_child("plimsoll-test", &site->cgroup));
    if (!site->group) {
        assert_ok(pl_tenant_set_cgroup(site->tenant, site->cgroup));
        assert_ok(pl_group_new(site->tenant, &site->group));
    }
    assert_ok(pl_group_set(site->group, &(struct pl_group_member){ site->scope }, 1,
                           (struct pl_group_thresholds){ bytes, bytes, inodes, inodes }));
    pl_meter_settle(site->meter);
}

void site_quota(struct site *site, struct pl_quota quota)
{
    site_fence(site, quota.bytes + 8 * PL_MIB, PL_UNLIMITED);
    pl_group_set_quota(site->group, quota);
}

void site_set_fine_gear(struct site *site, bool near_any_fence)
{
    PL_METER_LOCKED(site->meter);
    site->meter->options.fine_within_bytes = near_any_fence ? PL_GIB : 0;
}

void site_arm(struct site *site, int64_t bytes)
{
    site_count(site);
    site_set_fine_gear(site, true);
    site_fence(site, bytes, PL_UNLIMITED);
}

bool site_is_in_fine_gear(const struct site *site)
{
    return pl_meter_health(site->meter).probes[site->scope->filesystem].in_fine_gear;
}

void site_pause_meter(struct site *site)
{
    pl_meter_settle(site->meter);
    pthread_mutex_lock(&site->meter->settler.lock);
    pthread_mutex_lock(&site->meter->lock);
    for (enum pl_filesystem filesystem = 0; filesystem < PL_FILESYSTEM_COUNT; filesystem++)
        if (!site->meter->options.fine_within_bytes && !pl_scope_slot(site->scope)->untimed)
            pl_probes_detach(&site->meter->probes, filesystem, PL_GEAR_FINE);
    site->is_paused = true;
}

void site_resume_meter(struct site *site)
{
    if (!site->is_paused)
        return;
    site->is_paused = false;
    pthread_mutex_unlock(&site->meter->lock);
    pthread_mutex_unlock(&site->meter->settler.lock);
}

struct pl_usage site_usage(const struct site *site)
{
    pl_meter_settle(site->meter);
    return pl_scope_read(site->scope);
}

bool site_has_skipped_probes(const struct site *site)
{
    pl_probes_notice_skips(&site->meter->probes);
    return site->meter->probes.maps_owner &&
           site->meter->probes.globals->node.skipped_runs > site->earlier_skips;
}
