/* Media types. */
#pragma once

/* By the name's ending, in any letter case; application/octet-stream if it is not known. */
const char *media_type_of(const char *name);
