/*
 * Code that is used to a notebook opens an upload by its name alone. So /workspace is lent a copy
 * of it. One that code changes is the code's own from then on.
 */
#pragma once

#include "guest/guest.h"

/* `loans` has the names, each with its NUL. */

/* Lends each upload that the text names with no folder, unless /workspace has such a file. */
void loans_make(struct buf *loans, const struct guest *guest, const char *text);
/* After an upload has changed or gone. */
void loans_renew(const struct buf *loans, const struct guest *guest);
/* Not while a program has /workspace as its folder, such as a server that may yet open one. */
void loans_take_back(struct buf *loans, const struct guest *guest);
/* Those that were left on the disk before this process began. */
void loans_take_back_old(const struct guest *guest);
