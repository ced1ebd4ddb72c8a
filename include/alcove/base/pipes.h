/* The pipes that carry a program's output. */
#pragma once

#include <stdbool.h>

/*
 * Given the reading ends, after the program's exit: whether something else keeps either open for
 * writing. It returns at once if nothing does, and otherwise allows half a second for what ends
 * with the program, such as a filter, or has yet to redirect its output. An end may be -1.
 */
bool pipes_stay_open(const int ends[2]);
