#pragma once

#include <stdbool.h>

/* Splits "name = value" in place and trims both parts. Without the separator, the value is NULL.
 * False if the item is blank. */
bool pl_setting_split(char *item, char separator, char **ret_name, char **ret_value);
