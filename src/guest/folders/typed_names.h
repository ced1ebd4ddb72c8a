/*
 * Links that give an upload the name which a person would type for it, where that is not its own.
 * They are beside it, in /workspace/uploads and /mnt/data. A run that lists folders does not see
 * those that it does not name, as it would count their files twice.
 */
#pragma once

#include "guest/guest.h"

struct typed_names {
    struct buf pairs; /* as WIRE_NAME_UPLOADS has them */
    bool any_hidden;
};

/* Takes `pairs` over, and removes the links that it lacks. */
void typed_names_set(struct typed_names *names, const struct guest *guest, struct buf *pairs);
void typed_names_show(struct typed_names *names, const struct guest *guest);
/* Shows those that the text has, and hides the rest. */
void typed_names_show_only(struct typed_names *names, const struct guest *guest, const char *text);
bool typed_names_has(const struct typed_names *names, const char *typed);
bool typed_names_is_link(int dir, const char *name);
