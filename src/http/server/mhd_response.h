/* Turning what a handler left in its exchange into libmicrohttpd's reply. */
#pragma once

#include "http/handler/exchange.h"

enum MHD_Result respond_to(struct exchange *exchange);
