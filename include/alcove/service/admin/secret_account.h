/*
 * Accounts: credentials that are attached to one conversation and bound to hosts. The call's
 * `params` name the `conversation`.
 */
#pragma once

#include "alcove/service/tenancy/resource.h"

#define SECRET_ACCOUNT_MAX_COUNT 32 /* in a conversation */

extern const struct resource secret_account_resource;
