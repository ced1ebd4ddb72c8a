#pragma once

#define ALCOVE_VERSION "0.1.0"
