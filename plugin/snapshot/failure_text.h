#ifndef GPUMEM_SNAPSHOT_FAILURE_TEXT_H
#define GPUMEM_SNAPSHOT_FAILURE_TEXT_H

#include "snapshot/snapshot.h"

/* Takes the device and the figures from the message of PyTorch's OutOfMemoryError, in the wording
 * of any release. False, with `failure` unchanged, for any other text. */
bool failure_from_text(const char *message, struct failure *failure);

#endif
