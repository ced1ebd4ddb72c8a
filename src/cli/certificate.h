/* The API's certificate and key, whose files only root may be able to open. */
#pragma once

#include "alcove/http/handler/tls.h"
#include "alcove/root/launcher/launcher.h"

/* Has the launcher open them, and reads them. */
struct tls_identity *certificate_fetch(const struct launcher *launcher, struct error *err);
