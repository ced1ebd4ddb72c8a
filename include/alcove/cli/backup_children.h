/* The parts of `alcove backup` that are not root's. Each is the work of a confined child. */
#pragma once

#include "alcove/schema/doc.h"

struct backup_db_params {
    int data_dir; /* also its current directory */
    int copy_dir; /* or -1 */
};

/* Takes backup_db_params, and prints the rows that root/backup/db_reader.h describes. */
int backup_db_read(const void *params, struct error *err);

struct backup_fetch_params {
    const json_t *options;
    const char *ca_pem;
    int socket; /* a stream */
};

/* An id is answered with any number of pieces, and then one of the other three. */
struct backup_fetch_message {
    enum {
        BACKUP_FETCH_PIECE, /* `length` bytes follow */
        BACKUP_FETCH_WHOLE,
        BACKUP_FETCH_ABSENT,
        BACKUP_FETCH_FAILED
    } kind;
    size_t length;
    struct error error;
};

/* Takes backup_fetch_params, and gives blobs from the object store until the socket closes. */
int backup_fetch_serve(const void *params, struct error *err);
