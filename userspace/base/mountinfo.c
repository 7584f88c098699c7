#include "base/mountinfo.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

/* The kernel allows 100,000 mounts in a namespace. */
#define MOUNTINFO_MAX (256 * PL_MIB)

static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in;) {
        if (in[0] == '\\' && in[1] <= '3' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
    return text;
}

static bool parse_device(const char *text, dev_t *ret)
{
    char *end;
    unsigned long major_number = strtoul(text, &end, 10);
    if (*end != ':')
        return false;
    unsigned long minor_number = strtoul(end + 1, &end, 10);
    *ret = makedev((unsigned)major_number, (unsigned)minor_number);
    return *end == '\0';
}

/* ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAGS...] - TYPE SOURCE SUPERBLOCK_OPTIONS */
static bool parse_line(char *line, struct pl_mount *ret)
{
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");

    for (size_t i = 0; i < PL_COUNT(fields); i++)
        fields[i] = strsep(&line, " ");
    char *type = strsep(&tail, " "), *source = strsep(&tail, " ");
    if (!line || !tail || !parse_device(fields[2], &ret->device))
        return false;

    ret->root = unescape(fields[3]);
    ret->point = unescape(fields[4]);
    ret->type = type;
    ret->source = unescape(source);
    ret->options = tail;
    return true;
}

/* Owns `text`. */
static int parse_in_place(char *text, struct pl_mounts *ret)
{
    struct pl_mounts mounts = { .text = text };
    while (text) {
        struct pl_mount mount;
        if (!parse_line(strsep(&text, "\n"), &mount))
            continue;
        struct pl_mount *slot = PL_APPEND(mounts.items, mounts.count);
        if (!slot) {
            pl_mounts_done(&mounts);
            return -ENOMEM;
        }
        *slot = mount;
    }
    *ret = mounts;
    return 0;
}

int pl_mounts_parse(const char *text, struct pl_mounts *ret)
{
    char *copy = strdup(text);
    return copy ? parse_in_place(copy, ret) : -ENOMEM;
}

int pl_mounts_read(const char *path, struct pl_mounts *ret)
{
    char *text;
    int r = pl_file_read(AT_FDCWD, path, MOUNTINFO_MAX, &text, NULL);
    return r < 0 ? r : parse_in_place(text, ret);
}

void pl_mounts_done(struct pl_mounts *mounts)
{
    free(mounts->items);
    free(mounts->text);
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

int pl_mount_option(const struct pl_mount *mount, const char *name, char **ret)
{
    for (const char *option = mount->options; *option;) {
        const char *end = strchrnul(option, ','), *value = pl_text_after(option, name);
        if (value && value <= end && (value == end || *value == '=')) {
            value += value != end;
            char *copy = strndup(value, (size_t)(end - value));
            if (!copy)
                return -ENOMEM;
            *ret = unescape(copy);
            return 0;
        }
        option = end + (*end == ',');
    }
    return -ENOENT;
}
