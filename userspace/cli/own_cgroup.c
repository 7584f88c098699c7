#include "cli/own_cgroup.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/number.h"
#include "base/text.h"

#define OPEN_DIRECTORIES_MAX 16

/* Lines read ID:CONTROLLERS:PATH. The unified hierarchy's has no controllers. */
static char *own_path_in(const char *table, const char *controller)
{
    for (const char *line = table; *line;) {
        const char *end = strchrnul(line, '\n'), *colon = strchr(line, ':');
        const char *rest = colon ? pl_text_after(colon + 1, controller) : NULL;
        if (rest && *rest == ':' && rest < end)
            return strndup(rest + 1, (size_t)(end - rest - 1));
        line = end + (*end == '\n');
    }
    return NULL;
}

static bool is_hierarchy(const struct pl_mount *mount, const char *controller)
{
    PL_AUTO(pl_freep) char *value = NULL;
    if (!*controller)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 && pl_mount_option(mount, controller, &value) == 0;
}

static int make_in(const struct pl_mounts *mounts, const char *table, const char *controller,
                   const char *name_prefix, char **ret_path)
{
    PL_AUTO(pl_freep) char *own = own_path_in(table, controller);
    int r = -ENOENT;

    for (size_t i = 0; own && i < mounts->count; i++) {
        const struct pl_mount *mount = &mounts->items[i];
        const char *below =
            is_hierarchy(mount, controller) ? pl_path_below(own, mount->root) : NULL;
        if (!below || pl_mounts_holding(mounts, mount->point) != mount)
            continue;
        PL_AUTO(pl_freep)
        char *path = pl_text_format("%s%s/%s-XXXXXX", mount->point, below, name_prefix);
        if (!path)
            return -ENOMEM;
        if (mkdtemp(path)) {
            /* Programs read their own cgroup to learn their limits, whoever they run as. */
            chmod(path, 0755);
            *ret_path = PL_MOVE(path);
            return 0;
        }
        r = -errno;
    }
    return r;
}

int pl_cgroup_make_child(const char *name_prefix, char **ret_path)
{
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { 0 };
    PL_AUTO(pl_freep) char *table = NULL;
    int r = pl_mounts_read("/proc/self/mountinfo", &mounts);
    if (r >= 0)
        r = pl_file_read(AT_FDCWD, "/proc/self/cgroup", PL_MIB, &table, NULL);
    if (r < 0 || make_in(&mounts, table, "", name_prefix, ret_path) == 0)
        return r;
    return make_in(&mounts, table, "pids", name_prefix, ret_path);
}

static int remove_directory(const char *path, const struct stat *status, int type,
                            struct FTW *place)
{
    (void)status, (void)place;
    return type == FTW_DP ? rmdir(path) : 0;
}

int pl_cgroup_remove(const char *path)
{
    return nftw(path, remove_directory, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS) < 0 ? -errno
                                                                                        : 0;
}
