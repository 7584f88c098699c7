#include "kube/client.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

#include <event2/http.h>

#include "base/text.h"

#define PAGE_ITEMS "500"

/* Appends `size` bytes of `literal`, then `argument` in its encoded form. Frees `path`. */
static char *extend(char *path, const char *literal, size_t size, const char *argument)
{
    PL_AUTO(pl_freep) char *head = path;
    PL_AUTO(pl_freep) char *encoded = evhttp_encode_uri(argument);
    if (!head || !encoded)
        return NULL;
    return pl_text_format("%s%.*s%s", head, (int)size, literal, encoded);
}

char *pl_kube_path(const char *format, ...)
{
    va_list arguments;
    char *path = strdup("");

    va_start(arguments, format);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        assert(mark[1] == 's' || mark[1] == '%');
        if (mark[1] == '%')
            path = extend(path, format, (size_t)(mark + 1 - format), "");
        else
            path = extend(path, format, (size_t)(mark - format), va_arg(arguments, const char *));
    }
    va_end(arguments);
    return extend(path, format, strlen(format), "");
}

char *pl_kube_page_path(const char *path, const char *token)
{
    char *first = strstr(path, "?limit=") ? strdup(path)
                                          : pl_text_format("%s%climit=" PAGE_ITEMS, path,
                                                           strchr(path, '?') ? '&' : '?');
    return token ? extend(first, "&continue=", strlen("&continue="), token) : first;
}
