/* Backslash escapes, as bash, Python and JavaScript share them. */
#pragma once

#include "risk/scan/risk_scan.h"

/* An escape for anything but ASCII becomes '?', which no rule tells from the real character. */
const char *risk_escape_decode(struct risk_scan *scan, const char *text, size_t length);
