/* Cutting a series into the windows whose floors are compared: steps where they show, else time. */
#ifndef GPUMEM_ANALYSIS_FLOOR_H
#define GPUMEM_ANALYSIS_FLOOR_H

#include "analysis/steps.h"
#include "analysis/timeline.h"

/* Sets all but `kept`. `now` is when the series was read, or 0. */
void floor_of_recording(struct floor *floor, const struct series *series, const struct steps *steps,
                        bool timed, int64_t now);
/* A job that has `ended` freed everything on its way out, which is not judged. */
void floor_of_samples(struct floor *floor, const struct series *series, bool ended);

#endif
