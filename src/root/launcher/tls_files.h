/*
 * Opening tls.certificate and tls.key for the server, which may not. The launcher is given the two
 * paths when it starts, and a request names none. So a server that was taken over gets nothing but
 * the next certificate. Root never reads the files.
 */
#pragma once

#include "alcove/base/msg.h"
#include "root/isolation/launcher_job.h"

/* Fails if the server could put a link on either path, and so be given any of root's files. */
int tls_files_check_paths(const char *const paths[WIRE_TLS_FDS], struct error *err);
int tls_files_open(const char *const paths[WIRE_TLS_FDS], struct msg_fds *files, struct error *err);
/* WIRE_OPEN_TLS */
int tls_files_send(const struct launcher_job *job, struct error *err);
