/* Recipes (etc/templates/) and the scripts that run them (builder/), which the binary embeds. */
#pragma once

#include <stdbool.h>

#include "alcove/base/buf.h"
#include "root/template/manifest.h"

#define RECIPE_DEFAULT "standard"
/* What recipe_install() calls the builder's entry point and the recipe. */
#define RECIPE_MAIN_FILE "main.sh"
#define RECIPE_FILE "recipe"

struct recipe {
    struct buf text;
    bool built_in;
    char name[CACHE_NAME_SIZE + 1]; /* of the file, less its suffix; need not be a valid name */
    char parent[CACHE_NAME_SIZE];   /* the template that it extends, or empty */
};

#define AUTO_RECIPE __attribute__((cleanup(recipe_release)))

/* `which` is a file if it has a slash or ends in ".recipe", else a built-in recipe's name. */
int recipe_load(struct recipe *recipe, const char *which, struct error *err);
void recipe_release(struct recipe *recipe);
/* Changes with the recipe, the builder, and the image that it extends ("" for none). */
int recipe_hash(const struct recipe *recipe, const char *parent_id, char hash[MANIFEST_HASH_SIZE],
                struct error *err);
/* Writes the recipe and the builder into the folder. */
int recipe_install(const struct recipe *recipe, int folder, struct error *err);
