/*
 * SHA-256 checksums of a backup's items. A file's covers its size and each block that is not all
 * zeros, with its position. So it costs what the file holds, and is the same whichever of its zeros
 * are holes.
 */
#pragma once

#include "alcove/schema/doc.h"

#define CHECKSUM_SIZE 65

/* Of a file, or of a tree with its names, links, owners, modes and the overlay's marks. */
int checksum_item(int dir, const char *name, char checksum[CHECKSUM_SIZE], struct error *err);
/* The same whatever the order of its members. */
int checksum_doc(const json_t *doc, char checksum[CHECKSUM_SIZE], struct error *err);
