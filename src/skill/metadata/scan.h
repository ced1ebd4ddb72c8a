/*
 * Finding the environment variables that a file reads, by how they are usually written. Each adds
 * to `suggested` as keys_suggest() does.
 */
#pragma once

#include "alcove/schema/doc.h"

/* Python, JavaScript, Ruby and Perl. */
void scan_code(const char *text, const char *path, json_t *suggested);
/* Those in capitals that the script expands and does not set itself. */
void scan_shell(const char *text, const char *path, json_t *suggested);
/* Those in the commands of a document that are named like a credential. */
void scan_prose(const char *text, const char *path, json_t *suggested);
