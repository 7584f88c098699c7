#include "base/setting.h"

#include <string.h>

#define SPACE " \t\r\n"

static char *trim(char *text)
{
    text += strspn(text, SPACE);
    for (char *end = text + strlen(text); end > text && strchr(SPACE, end[-1]);)
        *--end = '\0';
    return text;
}

bool pl_setting_split(char *item, char separator, char **ret_name, char **ret_value)
{
    *ret_name = trim(strsep(&item, (char[]){ separator, '\0' }));
    *ret_value = item ? trim(item) : NULL;
    return **ret_name || *ret_value;
}
