/* The pipes that carry a program's output. */
#pragma once

/*
 * Given the reading ends, after the program's exit: waits some milliseconds for writers that end
 * with it, such as a filter. It returns at once if there are none. An end may be -1.
 */
void pipes_await_close(const int ends[2]);
