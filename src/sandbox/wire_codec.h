/* Between the driver interface and the structures of wire.h, which init and the node agent both
 * speak.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/sandbox/driver.h"
#include "alcove/wire.h"

#define WIRE_CODEC_LISTING_MAX (32U << 20)

/* Adds a line of the form NAME=VALUE. */
void wire_codec_set_variable(json_t *environment, const char *line);
/* Makes a wire_program. `environment` is the image's, and `scripts` the folder for the code. */
int wire_codec_program(const struct sandbox_program *program, const json_t *environment,
                       const char *scripts, struct buf *bytes, struct error *err);
int wire_codec_start(const struct sandbox_program *program, struct wire_process_request *request,
                     struct error *err);

/* These read what a sandbox has said. */
struct sandbox_exit wire_codec_exit(const struct wire_reply *reply);
struct sandbox_entry wire_codec_entry(const struct wire_entry *reported);
int wire_codec_listing(const struct buf *bytes, size_t most, bool truncated,
                       struct sandbox_listing *listing, struct error *err);
struct wire_guest_request wire_codec_arrangement(const struct sandbox_arrangement *arrangement);
