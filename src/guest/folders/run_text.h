/* What a run's text says of the files that it will use. Nothing that protects anyone rests on it.
 */
#pragma once

#include "guest/guest.h"

/* Reads the file of a WIRE_BEFORE_RUN, and adds the scripts that it names, and that those do. */
int run_text_read(const struct guest *guest, int file, struct buf *text, struct error *err);

bool run_text_has_command(const char *text, const char *command);
/* Whether it names a file of the working folder so. */
bool run_text_has_bare_name(const char *text, const char *name);
/* Whether it names that upload with a folder that the upload is in. */
bool run_text_has_upload_path(const char *text, const char *name);
bool run_text_uses_data_folder(const char *text);
bool run_text_lists_folders(const char *text);
