#ifndef NOGPU_DEVICE_H
#define NOGPU_DEVICE_H

/* The device that this thread last passed to cudaSetDevice(). */
int device_current(void);

#endif
