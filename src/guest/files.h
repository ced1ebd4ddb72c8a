/*
 * The server's access to /workspace. Paths are resolved here, inside the sandbox, so that no link
 * that code makes can lead to the host. Each of these answers on the channel, unless it fails.
 */
#pragma once

#include <sys/stat.h>

#include "guest/guest.h"

struct files_call {
    const struct guest *guest;
    const struct wire_guest_request *request;
    int channel;
    int file; /* the descriptor that came with the request, or -1 */
};

int files_open(const struct files_call *call, struct error *err);
int files_create(const struct files_call *call, struct error *err);
int files_commit(const struct files_call *call, struct error *err);
int files_remove(const struct files_call *call, struct error *err);
int files_list(const struct files_call *call, struct error *err);

/*
 * Opens nothing yet, since opening a FIFO or a file of /proc has effects. Links are followed as
 * code would see them, but the end must be on the workdir's own mount.
 */
int files_resolve(const struct guest *guest, int dir, const char *path, unsigned flags);
struct wire_entry files_entry_of(const struct stat *found);
/* In one step, so that a reader sees the old file or the new one. A link is replaced itself. */
int files_put_in_place(int file, int dir, const char *name);
/* The same, but fails if the name is taken. */
int files_link(int file, int dir, const char *name);

/* Those of uploads/ and outputs/ that are missing. Any user can show a picture, which needs
 * outputs/. */
void files_make_folders(const struct guest *guest);
