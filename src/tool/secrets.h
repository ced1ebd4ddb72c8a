/*
 * Keeping the secrets in a text file from the model. It chooses the encoding, and read in a wrong
 * one a secret is only spelled in other letters. So the bytes are searched as well as the text.
 */
#pragma once

#include "alcove/mask/mask.h"
#include "tool/textfile.h"

/* In place, before they are decoded. Bytes that are cut short lose what may begin a secret. */
void secrets_mask_bytes(const struct mask *mask, struct buf *bytes, bool is_cut);
/* Fails with `holds_secret` where the encoding hides one from the mask. The caller frees it. */
char *secrets_mask_text(const struct mask *mask, const struct textfile *file, struct error *err);
/* An edit that did or didn't find its text would tell the model a secret, letter by letter. */
int secrets_check_editable(const struct mask *mask, const struct textfile *file, struct error *err);
