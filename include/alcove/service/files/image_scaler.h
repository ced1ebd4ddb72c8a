/*
 * Decoding and scaling images for a model. That happens in a throwaway sandbox, with the template
 * and the limits of a configuration but with no network, variables, secrets, skills or other files.
 * So nothing that a conversation's code has changed takes part, and a file that takes its decoder
 * over gains only the choice of the picture.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/secrets/secret_search.h"

/* The code of a failure that is not the file's fault. */
#define IMAGE_SCALER_UNABLE "image_not_scaled"

/* The caller fills the first part. Its sandbox starts at the first use, and serves later ones. */
struct image_scaler {
    struct service *service;
    const char *workspace;
    const struct config *config;

    struct lease lease;
    struct error lasting; /* a failure that would only come again, after the same wait */
};

struct image_scaler_request {
    struct secret_search_file file;
    const struct mask *mask; /* a file that holds one of its values is refused */
    int64_t page;            /* or frame, counted from 1 */
    unsigned most_pixels;    /* on a side */
};

struct image_scaler_result {
    struct buf bytes;      /* hostile; the caller sets its limit, and releases it */
    int64_t width, height; /* of the original */
    int64_t pages;
    bool is_drawn; /* the original has no pixels */
    bool is_turned;
};

int image_scaler_scale(struct image_scaler *scaler, const struct image_scaler_request *request,
                       struct image_scaler_result *result, struct error *err);
void image_scaler_release(struct image_scaler *scaler);
#define AUTO_IMAGE_SCALER __attribute__((cleanup(image_scaler_release)))
