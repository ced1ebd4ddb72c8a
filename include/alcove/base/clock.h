/* Times are milliseconds: since the epoch when stored, monotonic when waited for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CLOCK_TEXT_SIZE 32
#define CLOCK_NEVER INT64_MAX

int64_t clock_wall_ms(void);
int64_t clock_mono_ms(void);
void clock_sleep_ms(int64_t duration_ms);

/* File times advance in ticks. A file that is changed from now on gets no earlier one. */
int64_t clock_file_ns(void);
/* Waits until a file changed then would get a later time. */
void clock_await_tick(int64_t changed_ns);

/* The time left until a monotonic deadline, as poll() wants it. */
int clock_timeout(int64_t deadline_ms);

/* RFC 3339 in UTC, with milliseconds. Returns `text`. */
char *clock_format(int64_t wall_ms, char text[CLOCK_TEXT_SIZE]);
/* Reads RFC 3339 with any offset. */
bool clock_parse(const char *text, int64_t *wall_ms);
