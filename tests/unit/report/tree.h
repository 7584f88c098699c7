/* A scratch directory that stands for a node's files. */
#pragma once

/* cmocka fixtures: the state is the directory's path. */
int tree_setup(void **state);
int tree_teardown(void **state);
#define WITH_TREE(test) cmocka_unit_test_setup_teardown(test, tree_setup, tree_teardown)

/* Creates the file and its directories. Each | in the text is written as a NUL. */
void tree_put(const char *root, const char *path, const char *text);
