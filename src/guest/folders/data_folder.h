/*
 * /mnt/data, which holds both the uploads and what is saved for the user. Its place is in the
 * workdir, so that files can be renamed into it and a persistent workdir keeps it.
 *
 * That place is made at first use. Until then /mnt/data leads to the uploads themselves, and
 * nothing that walks /workspace finds them twice.
 */
#pragma once

#include "guest/folders/undelivered.h"

/* Tells what programs have saved among the uploads, where /mnt/data led them. */
struct data_folder_saves {
    int64_t since_ns;
    const struct undelivered_known *known;
};

/* Gives a descriptor, or -1 if it has not been made. */
int data_folder_open(const struct guest *guest);
/* With a copy of each upload but `saves`, which may be NULL. It does nothing if it is there. */
void data_folder_make(const struct guest *guest, const struct data_folder_saves *saves);
/*
 * Moves them in. Each leaves a link, for a program that knows it by its place among the uploads.
 * False if the folder is not there.
 */
bool data_folder_take(const struct guest *guest, const struct data_folder_saves *saves);
/* After the upload of that name has come, changed or gone. */
void data_folder_update(const struct guest *guest, const char *name);
/*
 * Appends what a listing of the outputs has of it, by their paths in the workdir: all its files
 * but the unchanged uploads. False if any were left out.
 */
bool data_folder_list(const struct guest *guest, int dir, enum wire_listing_kind kind,
                      uint32_t most, struct buf *entries);
