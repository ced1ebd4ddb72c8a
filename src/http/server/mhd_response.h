/* Turning what a handler left in its exchange into libmicrohttpd's reply. */
#pragma once

#include "http/handler/exchange.h"

enum MHD_Result mhd_response_queue(struct exchange *exchange);
