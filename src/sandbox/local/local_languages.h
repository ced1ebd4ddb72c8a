/* Which languages an image has an interpreter for. The launcher is asked once for each image. */
#pragma once

#include "alcove/base/id.h"
#include "alcove/base/lock.h"

#define LOCAL_LANGUAGES_KEPT 32

struct local;

struct local_languages {
    struct lock lock;
    unsigned next; /* to be replaced */
    struct {
        char image[ID_SIZE];
        unsigned found;
    } images[LOCAL_LANGUAGES_KEPT];
};

/* As the driver's languages(). */
unsigned local_languages_of(struct local *local, const char *image);
