#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NULL equals only NULL. */
bool pl_text_equal(const char *a, const char *b);
/* What follows `prefix`, or NULL if `text` is NULL or does not start with it. */
const char *pl_text_after(const char *text, const char *prefix);
bool pl_text_ends_with(const char *text, const char *suffix);
/* FNV-1a. */
uint32_t pl_text_hash(const char *text);

/* Each returns a new string, or NULL when memory runs out. */
__attribute__((format(printf, 1, 2))) char *pl_text_format(const char *format, ...);
/* Spells each byte that is not valid UTF-8 as \xNN. */
char *pl_text_valid_utf8(const char *bytes);
/* The same, and also control and text-direction characters: safe for a terminal or a log. */
char *pl_text_printable(const char *bytes);

/* Frees *slot and stores a copy of `text`, which may be NULL. */
int pl_text_assign(char **slot, const char *text);
/* Cuts valid UTF-8 to at most `max_bytes`, between characters. */
void pl_text_truncate(char *text, size_t max_bytes);
/* Single-character edits and swaps between two short words, for "did you mean". */
size_t pl_text_distance(const char *a, const char *b);
