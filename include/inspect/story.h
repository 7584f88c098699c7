#pragma once

#include "inspect/terminal.h"

/* Tells a person what a dossier holds. */
void pl_story_print(struct pl_terminal *terminal, const pl_json *dossier, int64_t now_ns);
