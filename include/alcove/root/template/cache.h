/*
 * The template cache, which daemons and concurrent commands share. docs/templates.md has its
 * format. An image is made in staging/, renamed into images/ once it is whole and durable, and
 * renamed back before it is deleted, so images/ never holds a part of one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "alcove/base/error.h"
#include "alcove/base/id.h"

#define CACHE_NAME_SIZE 64

/* A descriptor is -1 if its folder is missing, or is root's alone and the caller is not root. */
struct cache {
    char *path; /* absolute, if the cache exists */
    int names;
    int images;
    int staging;
    int locks;
};

#define CACHE_INIT ((struct cache){.names = -1, .images = -1, .staging = -1, .locks = -1})
#define AUTO_CACHE __attribute__((cleanup(cache_close)))

/* A template's name and the image that it points to. */
struct cache_entry {
    char name[CACHE_NAME_SIZE];
    char id[ID_SIZE];
};

/* A folder in staging/, which is locked while its maker lives. */
struct cache_stage {
    const struct cache *cache;
    char id[ID_SIZE];
    int folder; /* for anything that the work needs */
    int image;  /* folder/image, the only part that is published */
    int rootfs; /* folder/image/private/rootfs */
};

int cache_check_name(const char *name, struct error *err);

/* For root, makes what is missing and collects what is left over. Others can only look. */
int cache_open(struct cache *cache, const char *path, struct error *err);
void cache_close(struct cache *cache);
/* Fails, saying so, unless the caller can change the cache. */
int cache_check_root(const struct cache *cache, struct error *err);

/* ERROR_NOT_FOUND if there is no such template. */
int cache_find(const struct cache *cache, const char *name, char id[ID_SIZE], struct error *err);
/* Every template, sorted by name. The caller frees the array. */
int cache_list(const struct cache *cache, struct cache_entry **entries, size_t *count,
               struct error *err);
/* Finds the image, which then stays until the descriptor that this gives is closed. */
int cache_ref_image(const struct cache *cache, const char *name, char id[ID_SIZE],
                    struct error *err);
/* Waits for any other build of this name. Gives a descriptor that keeps the next one waiting. */
int cache_lock_name(const struct cache *cache, const char *name, struct error *err);

/* cache_discard() must follow, also after a failure and after cache_publish(). */
int cache_stage(const struct cache *cache, struct cache_stage *stage, struct error *err);
/* Points the name at the staged image, which must be durable already. */
int cache_publish(const struct cache_stage *stage, const char *name, struct error *err);
void cache_discard(struct cache_stage *stage);

/* ERROR_CONFLICT while the image is in use. */
int cache_remove(const struct cache *cache, const char *name, struct error *err);
/* Deletes what interrupted commands left, and images with no name and no user. Only warns. */
void cache_collect(const struct cache *cache);
