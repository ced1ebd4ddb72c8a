#include "alcove/base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct timespec to_timespec(int64_t ms)
{
    return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_mono_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec left = to_timespec(duration_ms);

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

int clock_timeout(int64_t deadline_ms)
{
    int64_t left;

    if (deadline_ms == CLOCK_NEVER)
        return -1;
    left = deadline_ms - clock_mono_ms();
    if (left < 0)
        return 0;
    return left > INT_MAX ? INT_MAX : (int)left;
}

char *clock_format(int64_t wall_ms, char text[CLOCK_TEXT_SIZE])
{
    const int64_t last_ms = 253402300799999; /* the end of the year 9999 */
    struct timespec time = to_timespec(wall_ms < 0 ? 0 : wall_ms > last_ms ? last_ms : wall_ms);
    struct tm parts;
    size_t used;

    gmtime_r(&time.tv_sec, &parts);
    used = strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(text + used, CLOCK_TEXT_SIZE - used, ".%03ldZ", time.tv_nsec / 1000000);
    return text;
}

/* Reads exactly `digits` digits, and then one of `after` unless that is empty. */
static bool take_number(const char **at, int digits, const char *after, int *value)
{
    *value = 0;
    for (int i = 0; i < digits; i++, (*at)++) {
        if (!isdigit((unsigned char)**at))
            return false;
        *value = *value * 10 + (**at - '0');
    }
    if (!*after)
        return true;
    return **at && strchr(after, *(*at)++);
}

static bool take_offset(const char *at, int *offset_min)
{
    int sign = *at == '-' ? -1 : 1, hours, minutes;

    *offset_min = 0;
    if (*at == 'Z' || *at == 'z')
        return !at[1];
    if (*at != '+' && *at != '-')
        return false;
    at++;
    if (!take_number(&at, 2, ":", &hours) || !take_number(&at, 2, "", &minutes))
        return false;
    *offset_min = sign * (hours * 60 + minutes);
    return !*at && hours < 24 && minutes < 60;
}

bool clock_parse(const char *text, int64_t *wall_ms)
{
    int year, month, day, hour, minute, second, ms = 0, offset_min;
    struct tm date;
    int64_t midnight;

    if (!take_number(&text, 4, "-", &year) || !take_number(&text, 2, "-", &month) ||
        !take_number(&text, 2, "Tt ", &day) || !take_number(&text, 2, ":", &hour) ||
        !take_number(&text, 2, ":", &minute) || !take_number(&text, 2, "", &second))
        return false;
    if (*text == '.' && isdigit((unsigned char)text[1])) {
        text++;
        for (int scale = 100; isdigit((unsigned char)*text); text++, scale /= 10)
            ms += (*text - '0') * scale;
    }
    if (!take_offset(text, &offset_min) || hour > 23 || minute > 59 || second > 60)
        return false;
    date = (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    midnight = timegm(&date);
    if (date.tm_mon != month - 1 || date.tm_mday != day)
        return false;
    *wall_ms = (midnight + ((int64_t)hour * 60 + minute - offset_min) * 60 + second) * 1000 + ms;
    return true;
}

int64_t clock_file_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void clock_await_tick(int64_t changed_ns)
{
    const int longest_tick_ms = 10;

    for (int waited = 0; waited <= longest_tick_ms && clock_file_ns() <= changed_ns; waited++)
        clock_sleep_ms(1);
}
