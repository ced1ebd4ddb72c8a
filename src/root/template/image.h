/* The two ways to make an image. Either replaces a template of that name, or changes nothing. */
#pragma once

#include <stdbool.h>

#include "alcove/root/template/cache.h"
#include "root/template/manifest.h"
#include "root/template/unpack.h"

struct image_build {
    const char *recipe; /* as for recipe_load() */
    const char *name;   /* NULL for the recipe's own */
    bool if_changed;    /* keep a template that is up to date, or came from somewhere else */
};

struct image_import {
    const char *name;
    const char *path;       /* "-" for standard input */
    const char *const *env; /* NAME=value, ending in NULL */
    struct unpack_limits limits;
};

/* Gives 1 if it built the template and 0 if it kept it. Either way `manifest` describes it. */
int image_build(const struct cache *cache, const struct image_build *request,
                struct manifest *manifest, struct error *err);
int image_import(const struct cache *cache, const struct image_import *request,
                 struct manifest *manifest, struct error *err);
