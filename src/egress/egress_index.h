/*
 * The Python package index is on the default list so that packages can be installed, and strangers
 * can store data there. So wherever a list allows it, it is allowed for downloads only.
 */
#pragma once

#include "alcove/egress/egress.h"

#define EGRESS_INDEX_PORT 443
#define EGRESS_INDEX_PAGES "pypi.org"
#define EGRESS_INDEX_FILES "files.pythonhosted.org"

/* Whether the host is the index's, and is reachable only because a list has it. */
bool egress_index_is_limited(const struct egress *policy, const struct host *host);
/* Refuses the index's other ports, unless an entry names the port. Port 0 means "on any port". */
int egress_index_check_port(const struct egress *policy, const struct host *host, uint16_t port,
                            struct error *err);
