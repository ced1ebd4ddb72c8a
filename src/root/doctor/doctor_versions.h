/* Compares the kernel, and the libraries that are loaded, with etc/least-versions. */
#pragma once

#include "alcove/root/doctor/doctor_report.h"

void doctor_versions_check(struct doctor_report *report);
