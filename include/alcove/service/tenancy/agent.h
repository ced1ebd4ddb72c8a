/* Agents: which configuration and skills a chat product's assistant uses. */
#pragma once

#include "alcove/service/tenancy/resource.h"

extern const struct field agent_fields[];
extern const struct resource agent_resource;
