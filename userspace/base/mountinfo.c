#include "base/mountinfo.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

/* The kernel allows 100,000 mounts in a namespace. */
#define MOUNTINFO_MAX (256 * PL_MIB)
#define BACKSLASH_IN_OCTAL "134"

PL_DEFINE_CLEANUP(struct libmnt_iter *, mnt_free_iter)

/* On meeting the source /dev/root, libmount searches the block devices for its real name. That can
 * hang on a dead disk, and nothing here needs a source. */
static void hide_root_device(char *text)
{
    while ((text = strstr(text, " - "))) {
        text = strchrnul(text + strlen(" - "), ' ');
        if (pl_text_after(text, " /dev/root "))
            text[1] = '_';
    }
}

/* libmount undoes the escapes of the superblock's options before they are split, so a comma in a
 * path would end it. This copy has them escaped twice. They are the last field of a line. */
static char *protect_options(const char *text)
{
    size_t size = strlen(text) + 1;
    for (const char *at = text; (at = strchr(at, '\\')); at++)
        size += strlen(BACKSLASH_IN_OCTAL);

    char *copy = calloc(1, size), *out = copy;
    for (; copy && *text; text++) {
        *out++ = *text;
        if (*text == '\\' && text[strcspn(text, " \n")] != ' ')
            out = stpcpy(out, BACKSLASH_IN_OCTAL);
    }
    return copy;
}

/* A line that is lost for want of memory would read as an unmount. */
static int on_bad_line(struct libmnt_table *table, const char *name, int line)
{
    (void)table, (void)name, (void)line;
    return errno == ENOMEM ? -ENOMEM : 1;
}

static int list_table(struct pl_mounts *mounts)
{
    PL_AUTO(mnt_free_iterp) struct libmnt_iter *each = mnt_new_iter(MNT_ITER_FORWARD);
    if (!each)
        return -ENOMEM;

    for (struct libmnt_fs *fs; mnt_table_next_fs(mounts->table, each, &fs) == 0;) {
        struct pl_mount *mount = PL_APPEND(mounts->items, mounts->count);
        if (!mount)
            return -ENOMEM;
        *mount = (struct pl_mount){ .device = mnt_fs_get_devno(fs),
                                    .root = mnt_fs_get_root(fs),
                                    .point = mnt_fs_get_target(fs),
                                    .type = mnt_fs_get_fstype(fs),
                                    .options = mnt_fs_get_fs_options(fs) };
    }
    return 0;
}

int pl_mounts_parse(const char *text, struct pl_mounts *ret)
{
    PL_AUTO(pl_freep) char *copy = protect_options(text);
    if (!copy)
        return -ENOMEM;
    hide_root_device(copy);
    PL_AUTO(pl_fclosep) FILE *stream = fmemopen(copy, strlen(copy), "r");
    PL_AUTO(pl_mounts_done) struct pl_mounts mounts = { .table = mnt_new_table() };
    if (!stream || !mounts.table)
        return -ENOMEM;

    mnt_table_set_parser_errcb(mounts.table, on_bad_line);
    errno = 0;
    if (mnt_table_parse_stream(mounts.table, stream, "mountinfo") < 0 || list_table(&mounts) < 0)
        return -ENOMEM;
    *ret = mounts;
    mounts = (struct pl_mounts){ 0 };
    return 0;
}

int pl_mounts_read(const char *path, struct pl_mounts *ret)
{
    PL_AUTO(pl_freep) char *text = NULL;
    int r = pl_file_read(AT_FDCWD, path, MOUNTINFO_MAX, &text, NULL);
    return r < 0 ? r : pl_mounts_parse(text, ret);
}

void pl_mounts_done(struct pl_mounts *mounts)
{
    free(mounts->items);
    mnt_unref_table(mounts->table);
    *mounts = (struct pl_mounts){ 0 };
}

const char *pl_path_below(const char *path, const char *directory)
{
    if (strcmp(directory, "/") == 0)
        return strcmp(path, "/") == 0 ? "" : (*path == '/' ? path : NULL);
    const char *rest = pl_text_after(path, directory);
    return rest && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

const struct pl_mount *pl_mounts_holding(const struct pl_mounts *mounts, const char *path)
{
    const struct pl_mount *best = NULL;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct pl_mount *mount = &mounts->items[i];
        if (pl_path_below(path, mount->point) &&
            (!best || strlen(mount->point) >= strlen(best->point)))
            best = mount;
    }
    return best;
}

/* libmount's own search heeds quotes, and the kernel does not escape those of a path. */
int pl_mount_option(const struct pl_mount *mount, const char *name, char **ret)
{
    PL_AUTO(pl_freep) char *options = strdup(mount->options ?: "");
    if (!options)
        return -ENOMEM;
    for (char *rest = options, *value; (value = strsep(&rest, ","));) {
        if (strcmp(strsep(&value, "="), name) == 0) {
            *ret = value && *value ? mnt_unmangle(value) : strdup("");
            return *ret ? 0 : -ENOMEM;
        }
    }
    return -ENOENT;
}
