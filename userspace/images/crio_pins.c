#include "images/crio_pins.h"

#include <dirent.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/number.h"
#include "base/text.h"

#define MAIN_FILE "/etc/crio/crio.conf"
#define DROP_INS "/etc/crio/crio.conf.d"
#define KEY "pinned_images"
#define LARGEST_FILE_BYTES (4 * PL_MIB)
#define DEEPEST_DIRECTORY 4

static int add_pattern(struct pl_crio_pins *pins, const char *text)
{
    text += strspn(text, "*");
    PL_AUTO(pl_freep) char *pattern = strndup(text, strcspn(text, "*\"'"));
    char **slot = pattern ? PL_APPEND(pins->patterns, pins->count) : NULL;
    if (!slot)
        return -ENOMEM;
    *slot = PL_MOVE(pattern);
    return 0;
}

/* The file is TOML. An image's name has no quote, bracket or hash in it. */
static int scan(struct pl_crio_pins *pins, const char *text)
{
    bool has_key = false, in_list = false;

    for (const char *at = text; *at;) {
        size_t length = 1;
        if (*at == '#') {
            length = strcspn(at, "\n");
        } else if (in_list && (*at == '"' || *at == '\'')) {
            length += strcspn(at + 1, "\"'");
            if (length > 1 && add_pattern(pins, at + 1) < 0)
                return -ENOMEM;
            length += at[length] != '\0';
        } else if (*at == '[' || *at == ']' || *at == '\n') {
            in_list = *at == '\n' ? in_list : has_key && *at == '[';
            has_key = false;
        } else {
            has_key |= strncmp(at, KEY, strlen(KEY)) == 0;
        }
        at += length;
    }
    return 0;
}

static int read_path(const struct pl_host *host, const char *path, int depth,
                     struct pl_crio_pins *pins);

static int read_directory(const struct pl_host *host, const char *path, int depth,
                          struct pl_crio_pins *pins)
{
    PL_AUTO(pl_freep) char *reachable = NULL;
    PL_AUTO(pl_freep) struct dirent **entries = NULL;

    int r = pl_host_path(host, path, &reachable);
    int count = r < 0 ? 0 : scandir(reachable, &entries, NULL, NULL);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        PL_AUTO(pl_freep) char *child = pl_text_format("%s/%s", path, name);
        if (r == 0 && !pl_text_equal(name, ".") && !pl_text_equal(name, ".."))
            r = child ? read_path(host, child, depth + 1, pins) : -ENOMEM;
        free(entries[i]);
    }
    return r;
}

static int read_path(const struct pl_host *host, const char *path, int depth,
                     struct pl_crio_pins *pins)
{
    PL_AUTO(pl_freep) char *text = NULL;

    int r = pl_host_read(host, path, LARGEST_FILE_BYTES, &text, NULL);
    if (r == -EISDIR && depth < DEEPEST_DIRECTORY)
        return read_directory(host, path, depth, pins);
    return r == -ENOENT ? 0 : r ?: scan(pins, text);
}

int pl_crio_pins_read(const struct pl_host *host, struct pl_crio_pins *pins)
{
    return read_path(host, MAIN_FILE, 0, pins) ?: read_path(host, DROP_INS, 0, pins);
}

void pl_crio_pins_done(struct pl_crio_pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        free(pins->patterns[i]);
    free(pins->patterns);
    *pins = (struct pl_crio_pins){ 0 };
}

bool pl_crio_pins_match(const struct pl_crio_pins *pins, const char *name)
{
    for (size_t i = 0; i < pins->count; i++)
        if (strcasestr(name, pins->patterns[i]))
            return true;
    return false;
}
