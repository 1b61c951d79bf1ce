/* Cutting a series into the windows whose floors are compared: steps where they show, else time. */
#ifndef GPUMEM_ANALYSIS_FLOOR_H
#define GPUMEM_ANALYSIS_FLOOR_H

#include "analysis/steps.h"
#include "analysis/timeline.h"

/* Sets all but `kept`. `now` is when the series was read, or 0. */
void floor_of_recording(struct floor *floor, const struct series *series, const struct steps *steps,
                        bool timed, int64_t now);
void floor_of_samples(struct floor *floor, const struct series *series);

#endif
