/* A device's memory over time, drawn in characters. */
#ifndef GPUMEM_OUTPUT_CHART_H
#define GPUMEM_OUTPUT_CHART_H

#include "analysis/timeline.h"

#include <stdio.h>

/* As wide as the terminal, or 80 columns. */
void chart_print(FILE *out, const struct timeline *timeline, const struct course *course);

#endif
