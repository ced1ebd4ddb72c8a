/*
 * Makes the sandbox's folders work as models expect from other sandboxes. The calls on files pass
 * through here on their way to guest/files.h, so that the uploads' copies and links follow them.
 */
#pragma once

#include "guest/files.h"
#include "guest/folders/typed_names.h"
#include "guest/folders/undelivered.h"

struct folders {
    bool has_begun;    /* by the first call, the workdir has been restored if it is to be */
    int64_t looked_ns; /* for an unnamed use of /mnt/data, by the clock of files' times */
    struct typed_names names;
    struct buf loans;
    struct undelivered_known known;
};

/* `folders` starts as zeros. */
void folders_set_up(struct folders *folders, const struct guest *guest);
bool folders_takes(uint32_t op);
/* As the functions of guest/files.h. */
int folders_handle(struct folders *folders, const struct files_call *call, struct error *err);
