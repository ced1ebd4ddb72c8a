#pragma once

#define ALCOVE_VERSION "0.2.0"
