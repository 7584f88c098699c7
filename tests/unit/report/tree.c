#include "tree.h"

#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "support/test.h"

int tree_setup(void **state)
{
    *state = mkdtemp(strdup("/tmp/plimsoll-tree-XXXXXX"));
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

int tree_teardown(void **state)
{
    PL_AUTO(pl_freep) char *root = *state;
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void tree_put(const char *root, const char *path, const char *text)
{
    PL_AUTO(pl_freep) char *whole = pl_text_format("%s%s", root, path);

    for (char *slash = whole + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(whole, 0700);
    }
    PL_AUTO(pl_fclosep) FILE *file = fopen(whole, "we");
    assert_non_null(file);
    for (; *text; text++)
        fputc(*text == '|' ? '\0' : *text, file);
}
