/* The ids that Alcove makes itself: 128 random bits in lower-case hex, safe as file names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ID_LENGTH 32
#define ID_SIZE (ID_LENGTH + 1)

void id_new(char id[ID_SIZE]);
/* Reads at most ID_SIZE bytes, so it is safe on a field of a message. */
bool id_valid(const char *id);

/*
 * An id that begins as `prefix` does. A process gives the files that it makes a prefix of its own,
 * so that a sweep for leftovers of a crash can tell them from those that are being made.
 */
void id_new_in(const char prefix[ID_SIZE], char id[ID_SIZE]);
bool id_is_in(const char prefix[ID_SIZE], const char *id);

void id_random(void *bytes, size_t length);
/* Writes 2 * length digits and a NUL. */
void id_hex(const void *bytes, size_t length, char *text);
